// Compiles a header of vector kernels for one instruction set. A source file uses it like this:
//
//   #include "windows/stage.h"  // Whatever else the kernels need.
//   #define JAXPOOL_AVX2        // Or JAXPOOL_AVX512, or neither.
//   #define JAXPOOL_ENGINE windows
//   #define JAXPOOL_KERNELS "windows/kernels/table.h"
//   #include "simd/compile.h"
//
// The kernels go in `namespace jaxpool::windows::JAXPOOL_ISA`, whose last part is `avx2` here, and
// `baseline` if no instruction set is named. They see the vectors of the same set. They must
// include only the headers of simd/ and each other, because everything that they include is
// compiled for the instruction set too. If that were an inline function which other files share,
// the linker could pick this copy for a processor that cannot run it. For the same reason a pragma
// sets the target, and not a compiler flag.
#include "simd/prelude.h"

#if defined(JAXPOOL_AVX512)
#define JAXPOOL_ISA avx512
#define JAXPOOL_TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx2,f16c,bmi2"
#elif defined(JAXPOOL_AVX2)
#define JAXPOOL_ISA avx2
#define JAXPOOL_TARGET "avx2,f16c"
#else
#define JAXPOOL_ISA baseline
#endif

namespace jaxpool::JAXPOOL_ISA {}
namespace jaxpool::JAXPOOL_ENGINE::JAXPOOL_ISA {
using namespace jaxpool::JAXPOOL_ISA;
}

#define JAXPOOL_PRAGMA_TEXT(...) _Pragma(#__VA_ARGS__)
#define JAXPOOL_PRAGMA(...) JAXPOOL_PRAGMA_TEXT(__VA_ARGS__)

#if !defined(JAXPOOL_TARGET)
#include JAXPOOL_KERNELS
#elif defined(__x86_64__) && defined(__clang__)
JAXPOOL_PRAGMA(clang attribute push(__attribute__((target(JAXPOOL_TARGET))), apply_to = function))
#include JAXPOOL_KERNELS
#pragma clang attribute pop
#elif defined(__x86_64__)
// GCC 12 takes the deliberately undefined vectors inside its own intrinsics for mistakes.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC push_options
JAXPOOL_PRAGMA(GCC target(JAXPOOL_TARGET))
#include JAXPOOL_KERNELS
#pragma GCC pop_options
#endif
