// Compiles the vector kernels of every engine for one instruction set: AVX-512 or AVX2 if the
// source file defines JAXPOOL_AVX512 or JAXPOOL_AVX2, and otherwise the baseline.
//
// An engine's kernels go in a namespace such as `jaxpool::windows::JAXPOOL_ISA`, whose last part
// names the set. They must include only the headers of simd/ and each other, because everything
// that they include is compiled for the instruction set too. If that were an inline function which
// other files share, the linker could pick this copy for a processor that cannot run it. For the
// same reason a pragma sets the target, and not a compiler flag. So what they need is included here
// first.
#include "filters/loops.h"
#include "regions/lists.h"
#include "simd/prelude.h"
#include "windows/stage.h"

#if defined(JAXPOOL_AVX512)
#define JAXPOOL_ISA avx512
#define JAXPOOL_TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx2,f16c,bmi2"
#elif defined(JAXPOOL_AVX2)
#define JAXPOOL_ISA avx2
#define JAXPOOL_TARGET "avx2,f16c"
#else
#define JAXPOOL_ISA baseline
#endif

// Each engine's kernels see the vectors of their own set.
namespace jaxpool {
namespace JAXPOOL_ISA {}
namespace filters::JAXPOOL_ISA {
using namespace jaxpool::JAXPOOL_ISA;
}
namespace regions::JAXPOOL_ISA {
using namespace jaxpool::JAXPOOL_ISA;
}
namespace windows::JAXPOOL_ISA {
using namespace jaxpool::JAXPOOL_ISA;
}
}  // namespace jaxpool

#define JAXPOOL_PRAGMA_TEXT(...) _Pragma(#__VA_ARGS__)
#define JAXPOOL_PRAGMA(...) JAXPOOL_PRAGMA_TEXT(__VA_ARGS__)

#if !defined(JAXPOOL_TARGET) || defined(__x86_64__)

#if defined(JAXPOOL_TARGET) && defined(__clang__)
JAXPOOL_PRAGMA(clang attribute push(__attribute__((target(JAXPOOL_TARGET))), apply_to = function))
#elif defined(JAXPOOL_TARGET)
// GCC 12 takes the deliberately undefined vectors inside its own intrinsics for mistakes.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC push_options
JAXPOOL_PRAGMA(GCC target(JAXPOOL_TARGET))
#endif

#include "filters/kernels/table.h"
#include "regions/kernels/table.h"
#include "windows/kernels/table.h"

#if defined(JAXPOOL_TARGET) && defined(__clang__)
#pragma clang attribute pop
#elif defined(JAXPOOL_TARGET)
#pragma GCC pop_options
#endif

#endif
