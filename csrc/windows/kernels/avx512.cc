// The kernels for AVX-512.
#include "windows/stage.h"

#define JAXPOOL_AVX512
#define JAXPOOL_ENGINE windows
#define JAXPOOL_KERNELS "windows/kernels/table.h"
#include "simd/compile.h"
