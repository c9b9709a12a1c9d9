// The table of the filters' loops, for one instruction set.
#pragma once

#include "filters/kernels/medians.h"
#include "filters/kernels/sums.h"

namespace jaxpool::filters::JAXPOOL_ISA {

const Kernels kKernels = {{sum_rows_of_any<false, float, float>, nullptr},
                          {sum_rows_of_any<false, float, double>, slide<false, float>},
                          {sum_rows_of_any<true, float, double>, slide<true, float>},
                          {sum_rows_of_any<false, double, double>, slide<false, double>},
                          moments,
                          moment_lines,
                          apply_lines,
                          add_columns,
                          medians};

}  // namespace jaxpool::filters::JAXPOOL_ISA
