#!/usr/bin/env bash
# Prints the path of a Python that can install the newest JAX, from the PATH or from pyenv.
for candidate in python3.13 python3.12 python3 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[3-9]*/bin/python3; do
  if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
    command -v "$candidate"
    exit
  fi
done
echo "The newest JAX needs Python 3.12 or later, and none was found." >&2
exit 1
