// The engine for medians, blurs and moments, which are no folds of a window's cells.
#pragma once

#include "runtime/windowed.h"

namespace jaxpool::filters {

// Each has the name of its class in jaxpool/_src/operations, which says what it computes.
//
//   kWindowMedian     x -> medians, and optionally winners
//   kBlur             (x, coefficients) -> y
//   kBlurTranspose    (y, coefficients) -> x
//   kWindowMoments    x -> (mean, variance)
//   kMomentGradient   (the mean's cotangent, the variance's cotangent, x) -> the gradient by x
//
// All but the median are float32. A row of the coefficients has those of one axis after another,
// and serves equally many neighbouring items. A blur has no mask.
enum class Operation { kWindowMedian, kBlur, kBlurTranspose, kWindowMoments, kMomentGradient };

struct Call : Windowed {
  Operation operation = Operation::kWindowMedian;
  double correction = 0;
};

constexpr Index kMostMedianCells = 65535;

// The number of operands beside a mask. An unknown operation is refused.
std::size_t operand_count(Operation operation);

// Throws std::invalid_argument unless the kernels can run `call` within its arrays.
void check(const Call& call);

// Checks and runs `call`.
void run(const Call& call, const Threads& threads);

// The parts of `run`, for a checked call with some elements.
void median(const Call& call, const Threads& threads);
void blur(const Call& call, const Threads& threads);
void moments(const Call& call, const Threads& threads);
void moment_gradient(const Call& call, const Threads& threads);

// The last two, where the only window is the whole plane.
void plane_moments(const Call& call, const Threads& threads);
void plane_moment_gradient(const Call& call, const Threads& threads);

}  // namespace jaxpool::filters
