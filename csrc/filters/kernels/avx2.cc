// The kernels for AVX2.
#include "filters/loops.h"

#define JAXPOOL_AVX2
#define JAXPOOL_ENGINE filters
#define JAXPOOL_KERNELS "filters/kernels/table.h"
#include "simd/compile.h"
