// The kernels for the platform's baseline: SSE2 on x86-64, and NEON on Arm.
#include "windows/stage.h"

#define JAXPOOL_ENGINE windows
#define JAXPOOL_KERNELS "windows/kernels/table.h"
#include "simd/compile.h"
