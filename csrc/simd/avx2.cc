// The kernels for AVX2.
#define JAXPOOL_AVX2
#include "simd/compile.h"
