// Segments are pooled in one pass over their cells, without sorting them.
#pragma once

#include "regions/call.h"

namespace jaxpool::regions {

// What is known so far of consecutive segments, as one row of `channels` elements for each.
struct Running {
  Index channels;
  float* y;  // The maximum, or for moments the pivot: a number that is taken from every cell.
  std::int32_t* winners;  // A winner stays as it is for -inf.
  double* sums;
  double* squares;
  bool negates = false;  // A minimum is taken as the maximum of the negated cells.
};

// Some cells of one example, in ascending order, and the row of `Running` that each belongs to.
struct Members {
  static constexpr Index kMost = 512;
  Index origin;  // The row of x where the example starts.
  Index size;
  std::int32_t cells[kMost];
  std::int32_t rows[kMost];
};

using AddMembers = void (*)(const Array& x, const Members& members, const Running& running);

}  // namespace jaxpool::regions
