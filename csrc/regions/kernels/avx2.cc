// The kernels for AVX2.
#include "regions/lists.h"

#define JAXPOOL_AVX2
#define JAXPOOL_ENGINE regions
#define JAXPOOL_KERNELS "regions/kernels/table.h"
#include "simd/compile.h"
