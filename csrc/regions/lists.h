// Every bin is pooled as a list of cells, with vectors along the channels.
#pragma once

#include "regions/segments.h"
#include "runtime/instruction_set.h"

namespace jaxpool::regions {

// Positions in ascending order.
struct Cells {
  const std::int32_t* at;
  const float* weights;  // Null if they are all 1.
  Index size;
};

// The cells at each sum of a position in `lines` and one in `along`, with the product of their
// weights. For a bin, `along` runs along the last spatial axis.
struct List {
  Cells lines;
  Cells along;
};

// Arrays as rows of `channels` elements. Cell `i` of a list is the row `origin + i` of x.
struct Rows {
  void* x;
  Index x_rows;
  Index origin;
  float* y;
  std::int32_t* winners;
  Index channels;
};

// All of a call's arrays, which must have channels last.
inline Rows rows_of(const Call& call) {
  const std::vector<Index>& shape = call.x().shape;
  return {call.x().data,
          std::accumulate(shape.begin(), shape.end() - 1, Index{1}, std::multiplies<>()),
          0,
          static_cast<float*>(call.y().data),
          call.results.size() > 1 ? static_cast<std::int32_t*>(call.results[1].data) : nullptr,
          shape.back()};
}

// A matrix whose first element is `offset` elements past `data`, with rows `stride` apart.
struct Matrix {
  void* data;
  Index offset;
  Index stride;
};

// The kernels for one call.
struct Loops {
  // Pools a list into one row of y, or for kBoxSpread adds that row to the list's cells.
  void (*list)(const Rows& rows, const List& list, Index row);
  // Both write the transpose of a matrix of `height` by `width`. The first reads the type of x and
  // writes float32. The second moves any elements of 32 bits.
  void (*transpose_x)(Matrix from, Matrix to, Index height, Index width);
  void (*transpose)(Matrix from, Matrix to, Index height, Index width);
};

struct Kernels {
  // With channels first, `list` reads the float32 that `transpose_x` gave.
  Loops (*loops_for)(const Call& call);
  AddMembers (*members_for)(const Call& call);
};

JAXPOOL_KERNELS_FOR_EACH_SET

}  // namespace jaxpool::regions
