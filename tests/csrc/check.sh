#!/usr/bin/env bash
# Runs each C++ harness (tests/csrc/*.cc) on every instruction set, in two builds:
#
#   sanitizers   Clang, with AddressSanitizer and UBSan (Debian's clang and libclang-rt-dev)
#   arm          GCC for 64-bit Arm, under emulation (Debian's g++-aarch64-linux-gnu and qemu-user)
#
# Usage: tests/csrc/check.sh [BUILD [TRIALS [FIRST_SEED]]]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
objects=$(mktemp -d)
trap 'rm -rf "$objects"' EXIT
cd "$root"

# Without optimisation no access is left out, and the templates compile much faster.
flags=(-std=c++17 -O0 -pthread -Wall -Wextra -Werror -ffp-contract=off -I csrc)

check() {
  local build=$1 trials first_seed=${3:-0} compile emulate=()
  case $build in
    sanitizers)
      trials=${2:-300}
      compile=(clang++ -g1 -DJAXPOOL_SANITIZED -fsanitize=address,undefined,float-cast-overflow
        -fno-sanitize-recover=all)
      ;;
    arm) trials=${2:-20} compile=(aarch64-linux-gnu-g++ -static) emulate=(qemu-aarch64) ;;
    *) echo "The build must be sanitizers or arm, and not $build." >&2 && exit 2 ;;
  esac
  compile+=("${flags[@]}")
  echo "== $build ($SECONDS s)"

  # The one file that needs XLA's headers is left out. The rest of each folder is compiled as one
  # unit, which reads the standard headers only once.
  local out=$objects/$build folder source
  mkdir "$out"
  for folder in runtime windows filters regions; do
    for source in "csrc/$folder"/*.cc; do
      [[ $source == */ffi.cc ]] || echo "#include \"$root/$source\""
    done >"$out/${folder}_together.cc"
  done
  ls csrc/simd/*.cc "$out"/*_together.cc tests/csrc/*.cc >"$out/sources"
  while read -r source; do
    printf '%s\0' "$source" -o "$out/${source//\//_}.o"
  done <"$out/sources" | xargs -0 -n 3 -P 2 "${compile[@]}" -c

  # The pooling kernels have the most cases, so they get more trials, shared between two runs.
  local harness
  for harness in tests/csrc/*.cc; do
    folder=$(basename "$harness" .cc)
    "${compile[@]}" "$out"/csrc_*.o "$out"/*_together.cc.o "$out/${harness//\//_}.o" -o "$out/$folder"
    printf '%s\0' "$out/$folder" "$first_seed" "$trials"
    if [[ $folder == windows && $trials -gt 1 ]]; then
      printf '%s\0' "$out/$folder" "$((first_seed + trials))" "$trials"
    fi
  done | xargs -0 -n 3 -P 2 env "${emulate[@]}"
}

if (($# > 0)); then
  check "$@"
else
  for build in sanitizers arm; do check "$build"; done
fi
