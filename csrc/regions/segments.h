// Segments are pooled in one pass over their cells, without sorting them.
#pragma once

#include "regions/call.h"

namespace jaxpool::regions {

// What is known so far of consecutive segments, as one row of `channels` elements for each.
struct Running {
  Index channels;
  double* sums;  // Null for a maximum.
  float* best;
  std::int32_t* winners;  // Null unless they are asked for. A winner stays as it is for -inf.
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
