// The kernels for AVX2.
#include "windows/stage.h"

#define JAXPOOL_AVX2
#define JAXPOOL_ENGINE windows
#define JAXPOOL_KERNELS "windows/kernels/table.h"
#include "simd/compile.h"
