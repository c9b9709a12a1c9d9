// What the vector headers need and may not include themselves. compile.h gives the reason.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#define JAXPOOL_NEON
#endif

#include "runtime/index.h"
#include "runtime/instruction_set.h"

// Small arrays of vectors stay in registers only if everything that indexes them is unrolled.
#if defined(__OPTIMIZE__)
#define JAXPOOL_INLINE inline __attribute__((always_inline))
#else
#define JAXPOOL_INLINE inline
#endif
#define JAXPOOL_NOINLINE __attribute__((noinline))
#define JAXPOOL_UNROLL _Pragma("GCC unroll 16")
