// The kernels for the platform's baseline: SSE2 on x86-64, and NEON on Arm.
#include "simd/compile.h"
