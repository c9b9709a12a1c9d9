// The kernels for the platform's baseline: SSE2 on x86-64, and NEON on Arm.
#include "regions/lists.h"

#define JAXPOOL_ENGINE regions
#define JAXPOOL_KERNELS "regions/kernels/table.h"
#include "simd/compile.h"
