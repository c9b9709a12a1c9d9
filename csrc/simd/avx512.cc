// The kernels for AVX-512.
#define JAXPOOL_AVX512
#include "simd/compile.h"
