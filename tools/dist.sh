#!/usr/bin/env bash
# Writes the files of a release into dist/. `make dist` runs it, with its tools on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

# No jaxlib runs on a glibc older than this.
glibc=2.27
dist=$PWD/dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$dist"

echo "== The source distribution and the pure wheel"
# Only files that git tracks are packed, so nothing that lies about in the checkout is released.
mkdir "$work/source"
git ls-files -z | xargs -0 cp --parents -t "$work/source"
JAXPOOL_NATIVE=0 python -m build -qq --outdir "$work/dist" "$work/source"

for processor in x86_64 aarch64; do
  echo "== The wheel with kernels for $processor, which takes a few minutes"
  CXX="python-zig c++ -target $processor-linux-gnu.$glibc -g0" CXXFLAGS= \
    LDFLAGS="-s -Wl,-z,defs -Wl,--version-script=tools/exports.map" \
    JAXPOOL_NATIVE=1 _PYTHON_HOST_PLATFORM=linux-$processor \
    python -m build -qq --wheel --outdir "$work/$processor" "$work"/dist/*.tar.gz
  # This gives the wheel the oldest manylinux tag that its library keeps to.
  auditwheel repair --wheel-dir "$work/dist" "$work/$processor"/*.whl
done

twine check --strict "$work"/dist/*
mv "$work/dist" "$dist"
ls -sh "$dist"
