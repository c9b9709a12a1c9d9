// The engine for sums, extremes and their gradients over windows, and for unpooling.
#pragma once

#include "runtime/windowed.h"

namespace jaxpool::windows {

// Each has the name of its class in jaxpool/_src/operations, which says what it computes.
enum class Operation {
  kWindowSum,
  kWindowSpread,
  kWindowMax,
  kWindowArgmax,
  kPut,
  kQuantizedMean,
  kPlace,
  kPlaceTranspose,
};

// Whether the largest or the smallest value wins.
enum class Order { kMax, kMin };

// What a window's sum is divided by: a fixed number, its count of real cells, or its count of real
// and padding cells. The last two kinds count likewise, but leave out the masked cells.
struct Divisor {
  enum Kind { kFixed, kReal, kPadded, kUnmasked, kUnmaskedOrPadded };
  Kind kind = kFixed;
  Index value = 1;  // Only for kFixed.

  bool follows_mask() const { return kind == kUnmasked || kind == kUnmaskedOrPadded; }
};

// The first operand and the first result are the data. Sums, their transposes and extremes may have
// a mask. The other arrays are:
//
//   kWindowArgmax               the winners, as a second result
//   kPut                        the winners
//   kQuantizedMean              the zero points, of shape (batch or 1, channels or 1)
//   kPlace, kPlaceTranspose     the indices, with one "window" of `axes` for each
struct Call : Windowed {
  Operation operation = Operation::kWindowSum;
  Divisor divisor;
  Order order = Order::kMax;
  bool of_extremes = false;  // Whether the winners of kPut come from kWindowArgmax.
  // `run` fills this in where it is needed. For a masked maximum it is a mask of the windows that
  // have an unmasked cell. For a divisor that follows the mask, it has the divisors in float32.
  Array pooled_mask;

  // Whether the operand has an element for each window, and the result one for each cell.
  bool backward() const {
    return operation == Operation::kWindowSpread || operation == Operation::kPut ||
           operation == Operation::kPlace;
  }

  bool selects() const {
    return operation == Operation::kWindowMax || operation == Operation::kWindowArgmax;
  }

  // The mask that has the shape of the operand, and the one that has the shape of the result.
  // Each is null if there is none.
  const Array* operand_mask() const { return mask && !backward() ? &*mask : nullptr; }
  const Array* result_mask() const {
    if (mask && backward()) return &*mask;
    return operation == Operation::kWindowMax && pooled_mask.data ? &pooled_mask : nullptr;
  }
};

// What an operation takes and gives, beside a mask. An unknown operation is refused.
struct Signature {
  std::size_t operands;
  std::size_t results;
  bool takes_mask;
  bool (*serves)(Type);
};
Signature signature_of(Operation operation);

// Throws std::invalid_argument unless the kernels can run `call` within its arrays.
void check(const Call& call);

// Checks and runs `call`. It throws std::bad_alloc if there is no memory for scratch.
void run(const Call& call, const Threads& threads);

// Runs a call that needs no check, and is not empty. A sum may give another kind of float than it
// takes.
void run_unchecked(const Call& call, const Threads& threads);

// In padded.cc: the same, by writing out the padding for one piece after another.
void run_on_padded_pieces(const Call& call, const Threads& threads);

}  // namespace jaxpool::windows
