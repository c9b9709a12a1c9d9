// The engine for boxes and segments.
#pragma once

#include <algorithm>
#include <numeric>

#include "runtime/request.h"

namespace jaxpool::regions {

// With B examples, N images in each, and K boxes:
//
//   kBoxSum       (x, samples, images) -> y             x        (B, N, *sizes, C)
//   kBoxSpread    (y, samples, images) -> x             y        (B, K, *outs, C)
//   kBoxMax       (x, ranges, images)  -> y, [winners]  samples  (B, K, sum(outs), 5)
//   kPut          (y, winners)         -> x             ranges   (B, K, sum(outs), 2)
//                                                       images   (B, K)
//
//   kSegmentSum   (x, ids) -> y                         x        (B, cells, C)
//   kSegmentMax   (x, ids) -> y, [winners]              ids      (B, cells)
//   kSegmentMin   (x, ids) -> y, [winners]
//   kSegmentMoments  (x, ids) -> y, rest, variance      y        (B, segments, C)
//
// With channels first, which is only for boxes, C comes before `sizes` and `outs`. The winners have
// the shape of y, and each is a row-major position among all cells of its example, or -1.
// geometry/boxes.py defines the samples and the ranges. The values are float32, but for an x that
// is an operand, which may also have 16 bits.
//
// kBoxSum may have a fourth operand, which is the same memory as y. The boxes without an image then
// keep their values, so that the levels of a pyramid can fill one y.
enum class Operation {
  kBoxSum,
  kBoxSpread,
  kBoxMax,
  kPut,
  kSegmentSum,
  kSegmentMax,
  kSegmentMin,
  kSegmentMoments
};

// Whether the weights along an axis give the interpolated value, or one of its derivatives.
enum Slope : Index { kNoSlope = -1, kByOrigin, kByLength };

struct Call {
  Operation operation = Operation::kBoxSum;
  bool channels_last = true;
  std::vector<Index> slopes;  // One for each spatial axis, in kBoxSum and kBoxSpread.
  std::vector<Array> operands;
  std::vector<Array> results;

  bool on_segments() const {
    return operation == Operation::kSegmentSum || operation == Operation::kSegmentMoments ||
           compares_segments();
  }
  bool compares_segments() const {
    return operation == Operation::kSegmentMax || operation == Operation::kSegmentMin;
  }
  bool backward() const {
    return operation == Operation::kBoxSpread || operation == Operation::kPut;
  }
  bool continues() const { return operation == Operation::kBoxSum && operands.size() == 4; }
  const Array& x() const { return backward() ? results[0] : operands[0]; }
  const Array& y() const { return backward() ? operands[0] : results[0]; }

  Index channels(const Array& array) const {
    return channels_last ? array.shape.back() : array.shape[2];
  }
  // For x or y of a call for boxes.
  std::vector<Index> spatial(const Array& array) const {
    return {array.shape.begin() + 2 + !channels_last, array.shape.end() - channels_last};
  }
};

// Throws std::invalid_argument unless the shapes and types are as above. The contents of the arrays
// need no check, because the kernels stay within bounds whatever they are.
void check(const Call& call);

// Checks and runs `call`. It throws std::bad_alloc if there is no memory for scratch.
void run(const Call& call, const Threads& threads);

// The two halves of `run`.
void run_boxes(const Call& call, const Threads& threads);
void run_segments(const Call& call, const Threads& threads);

}  // namespace jaxpool::regions
