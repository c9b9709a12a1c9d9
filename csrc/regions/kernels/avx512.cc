// The kernels for AVX-512.
#include "regions/lists.h"

#define JAXPOOL_AVX512
#define JAXPOOL_ENGINE regions
#define JAXPOOL_KERNELS "regions/kernels/table.h"
#include "simd/compile.h"
