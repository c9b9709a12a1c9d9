// What the calls of the two engines for windows, windows/ and filters/, have in common.
#pragma once

#include "runtime/axis.h"
#include "runtime/request.h"

namespace jaxpool {

// Arrays have the shape (batch, depth, height, width, channels), apart from a few small tables. An
// *item* is one element of the batch.
struct Windowed {
  Axis axes[kRank];
  std::vector<Array> operands;
  std::vector<Array> results;
  // False for the cells that take no part. It may have one channel, which serves all. It may also
  // have fewer items than the batch, and each of them then serves equally many neighbouring items.
  std::optional<Array> mask;

  bool has_mode(Mode mode) const {
    return axes[0].mode == mode || axes[1].mode == mode || axes[2].mode == mode;
  }
  bool has_modes() const {
    return std::any_of(axes, axes + kRank,
                       [](const Axis& axis) { return axis.mode != Mode::kNone; });
  }
  Index cells() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
};

// Reads the axes, their padding modes and the arrays. `operands` is the number that the operation
// takes beside a mask.
Windowed decode_windowed(const Request& request, std::size_t operands);

// Each of these refuses what the kernels could not run within its arrays.
void check_axes(const Axis (&axes)[kRank]);
void check_mask(const Array& mask, const Array& cells);

}  // namespace jaxpool
