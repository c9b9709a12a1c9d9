// The table of the filters' loops, for one instruction set.
#pragma once

#include "filters/kernels/medians.h"
#include "filters/kernels/squares.h"

namespace jaxpool::filters::JAXPOOL_ISA {

const Kernels kKernels = {
    {sum_rows_of_any<false, float, float>, nullptr, spread_rows<float>},
    {sum_rows_of_any<false, float, double>, slide<false, float>, nullptr},
    {sum_rows_of_any<true, float, double>, slide<true, float>, nullptr},
    {sum_rows_of_any<false, double, double>, slide<false, double>, spread_rows<double>},
    moments,
    moment_lines,
    apply_lines,
    add_columns,
    roll_moments,
    roll_gradient,
    keep,
    medians};

}  // namespace jaxpool::filters::JAXPOOL_ISA
