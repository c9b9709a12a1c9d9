// What the vector headers need and may not include themselves. compile.h gives the reason.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#if defined(__x86_64__) && !defined(JAXPOOL_AVX2) && !defined(JAXPOOL_AVX512)
#include <emmintrin.h>
// Few x86 processors lack AVX2, so their baseline leaves out the loops that only add speed.
#define JAXPOOL_RARE_SET
#elif defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#define JAXPOOL_NEON
#endif

#include "runtime/index.h"
#include "runtime/instruction_set.h"

// Small arrays of vectors stay in registers only if everything that indexes them is unrolled.
#if defined(__OPTIMIZE__) && !defined(JAXPOOL_RARE_SET)
#define JAXPOOL_LAMBDA __attribute__((always_inline))
#else
#define JAXPOOL_LAMBDA
#endif
#define JAXPOOL_INLINE inline JAXPOOL_LAMBDA
#define JAXPOOL_NOINLINE __attribute__((noinline))
#define JAXPOOL_UNROLL _Pragma("GCC unroll 16")
