// The kernels for AVX-512.
#include "filters/loops.h"

#define JAXPOOL_AVX512
#define JAXPOOL_ENGINE filters
#define JAXPOOL_KERNELS "filters/kernels/table.h"
#include "simd/compile.h"
