#!/usr/bin/env bash
# Makes FOLDER/python, which is Debian's Python for 64-bit Arm under emulation, with a wheel and its
# dependencies installed. It needs Debian with qemu-user, and changes nothing outside FOLDER.
#
# Usage: tools/arm_python.sh FOLDER WHEEL
set -euo pipefail

wheel=$(realpath "$2")
mkdir -p "$1"/apt/{lists,archives}/partial
cd "$1"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
  -o Dir::State="$PWD/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in apt/archives/*.deb; do dpkg-deb --extract "$package" root; done
# Newer Debians keep everything under /usr, and another package makes this link.
[[ -e root/lib ]] || ln -s usr/lib root/lib

cat >python <<END
#!/bin/sh
PYTHONPATH="$PWD/packages" exec qemu-aarch64 -cpu neoverse-n1 -L "$PWD/root" "$PWD/root/usr/bin/python3" "\$@"
END
chmod +x python

version=$(./python -c 'import platform; print(platform.python_version())')
"${PYTHON:-python3}" -m pip install -q --no-compile --target packages --only-binary :all: \
  --python-version "$version" --platform={manylinux2014,manylinux_2_{17..28}}_aarch64 "$wheel"
