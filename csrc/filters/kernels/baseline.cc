// The kernels for the platform's baseline: SSE2 on x86-64, and NEON on Arm.
#include "filters/loops.h"

#define JAXPOOL_ENGINE filters
#define JAXPOOL_KERNELS "filters/kernels/table.h"
#include "simd/compile.h"
