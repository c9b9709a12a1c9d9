// Blurs and their transposes, as weighted sums along one axis after another.
#include "filters/call.h"
#include "filters/passes.h"

namespace jaxpool::filters {
namespace {

constexpr Index kBlurElements = 32 << 10;

// Calls `visit(part, weights, skipped)` for each stretch of a piece's items that have equal
// coefficients. `weights` has those of each axis, and `skipped` counts the items before the part.
template <class Visit>
void for_each_filter(const Call& call, const Piece& piece, Visit visit) {
  const Array& table = call.operands[1];
  const Index columns = table.shape[1], served = call.operands[0].shape[0] / table.shape[0];
  const auto row_of = [&](Index item) {
    return static_cast<const float*>(table.data) + quotient(item, served) * columns;
  };
  const MovingAxes moving(piece.axes);
  const int first = moving.axes[0];
  float* const scaled = scratch<float>(kCounts, piece.axes[first].kernel);
  Piece part = piece;
  for (Index& begin = part.items.begin; begin < piece.items.end; begin = part.items.end) {
    const float* row = row_of(begin);
    Index end = (quotient(begin, served) + 1) * served;
    while (end < piece.items.end && !std::memcmp(row, row_of(end), columns * sizeof(float)))
      end += served;
    part.items.end = std::min(end, piece.items.end);
    part.first_result =
        piece.first_result + (begin - piece.items.begin) * (piece.results() / piece.items.size());

    // The first pass also takes the coefficients of the axes that have no pass.
    const float* weights[kRank];
    float factor = 1;
    for (int a = 0; a < kRank; row += piece.axes[a++].kernel) {
      weights[a] = row;
      if (!std::count(moving.axes, moving.axes + moving.count, a)) factor *= *row;
    }
    for (Index tap = 0; tap < piece.axes[first].kernel; ++tap)
      scaled[tap] = weights[first][tap] * factor;
    weights[first] = scaled;
    visit(part, weights, begin - piece.items.begin);
  }
}

void blur_piece(const Call& call, const Piece& piece) {
  float* const dense = scratch<float>(kDense, piece.elements());
  piece.gather(static_cast<const float*>(call.operands[0].data), dense);
  const MovingAxes moving(piece.axes);
  for_each_filter(call, piece, [&](const Piece& part, const auto& weights, Index skipped) {
    const float* from = dense + skipped * (piece.elements() / piece.items.size());
    for (int i = 0; i < moving.count; ++i) {
      const Along along(part, moving.axes[i]);
      float* const to = i + 1 == moving.count ? windows_of(call.results[0], part)
                                              : scratch<float>(kPassA + i, along.windows());
      sum_directly(along, weights[moving.axes[i]], chosen_kernels().weigh, from, to);
      from = to;
    }
  });
}

const float* transpose_piece(const Call& call, const Piece& piece) {
  float* const dense = scratch<float>(kDense, piece.elements());
  for_each_filter(call, piece, [&](const Piece& part, const auto& weights, Index skipped) {
    spread<float>(part, weights, chosen_kernels().weigh, windows_of(call.operands[0], part),
                  dense + skipped * (piece.elements() / piece.items.size()));
  });
  return dense;
}

}  // namespace

void blur(const Call& call, const Threads& threads) {
  const Pieces pieces(call, call.operands[0], {kBlurElements, 12});
  if (call.operation == Operation::kBlur) {
    return pieces.forward(threads, [&](const Piece& piece) { blur_piece(call, piece); });
  }
  pieces.backward(threads, static_cast<float*>(call.results[0].data),
                  [&](const Piece& piece) { return transpose_piece(call, piece); });
}

}  // namespace jaxpool::filters
