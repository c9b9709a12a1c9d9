// The moments of sliding windows and their gradient, from sums of cells and squares in float64.
//
// Within one window the gradient is a *line* in the cell's value, `slope * x + offset`. So a cell's
// gradient comes from the sums of the slopes and offsets of its windows.
#include "filters/call.h"
#include "filters/passes.h"

namespace jaxpool::filters {
namespace {

constexpr Index kMomentElements = 32 << 10;

// A piece of x, with zeros in its masked cells, and how many cells its windows have on each axis.
struct Cells {
  float* x;
  const std::uint8_t* kept = nullptr;
  std::vector<double> counts[kRank];  // Along the width, one for each channel too.

  Cells(const Call& call, const Piece& piece) : x(scratch<float>(kDense, piece.elements())) {
    const Array& array = call.operands.back();
    piece.gather(static_cast<const float*>(array.data), x);
    if (call.mask) {
      auto* const bytes = scratch<std::uint8_t>(kKept, piece.elements());
      piece.gather_mask(MaskReader(*call.mask, array), bytes);
      chosen_kernels().keep(kept = bytes, piece.elements(), x);
      return;
    }
    for (int a = 0; a < kRank; ++a) {
      const Axis& whole = piece.whole[a];
      const Index first = (piece.starts[a] + whole.low) / whole.stride;
      const Index copies = a == kWidth ? piece.channels : 1;
      counts[a].resize(piece.axes[a].out * copies + kColumns);
      for (Index i = 0; i < piece.axes[a].out; ++i) {
        std::fill_n(&counts[a][i * copies], copies, whole.window(first + i, whole.real()).count);
      }
    }
  }
};

// Each window's sum of what `first` makes of a dense array, in the given buffer.
const double* window_sums(const Piece& piece, const float* dense, Summer<float, double> first,
                          int buffer) {
  const MovingAxes moving(piece.axes);
  double* sums = nullptr;
  for (int i = 0; i < moving.count; ++i) {
    const Along along(piece, moving.axes[i]);
    double* to = scratch<double>(i + 1 == moving.count ? buffer : kPassA + i, along.windows());
    i == 0 ? add_up(along, first, dense, to)
           : add_up<double>(along, chosen_kernels().add_doubles, sums, to);
    sums = to;
  }
  return sums;
}

// Calls `visit(totals, at)` for stretches of a piece's windows.
template <class Visit>
void with_totals(const Piece& piece, const Cells& cells, double correction, Visit visit) {
  const Summer<float, double> add = chosen_kernels().add_floats;
  if (cells.kept) {
    float* const ones = scratch<float>(kSums, piece.elements());
    std::fill_n(ones, piece.elements(), 1.0f);
    chosen_kernels().keep(cells.kept, piece.elements(), ones);
    const double* counts = window_sums(piece, ones, add, kCounts);
    const double* sums = window_sums(piece, cells.x, add, kSums);
    return visit(Totals{sums, counts, 1, correction, piece.results()}, 0);
  }
  const double* sums = window_sums(piece, cells.x, add, kSums);
  const Index length = piece.axes[kWidth].out * piece.channels;
  for (Index at = 0; at < piece.results();) {
    for (Index d = 0; d < piece.axes[kDepth].out; ++d) {
      for (Index h = 0; h < piece.axes[kHeight].out; ++h, at += length) {
        const double factor = cells.counts[kDepth][d] * cells.counts[kHeight][h];
        visit(Totals{sums + at, cells.counts[kWidth].data(), factor, correction, length}, at);
      }
    }
  }
}

// Whether the windows are the small squares at stride 1 that `Squares` describes.
bool rolls(const Call& call) {
  const auto& [depth, height, width] = call.axes;
  const auto is_dense = [](const Axis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  const auto fewest = [](const Axis& axis) {
    return double(
        std::min(axis.window(0, axis.real()).count, axis.window(axis.out - 1, axis.real()).count));
  };
  return fewest(height) * fewest(width) > std::max(call.correction, 0.0) && !call.mask &&
         depth.is_identity() && is_dense(height) && is_dense(width) &&
         height.kernel == width.kernel && (width.kernel == 3 || width.kernel == 5) &&
         height.out > 1 && width.out * call.results[0].shape.back() >= kColumns;
}

Squares squares_of(const Call& call, const Piece& piece, const Cells& cells) {
  const Index kernel = piece.axes[kWidth].kernel;
  return {kernel,
          piece.items.size() * piece.axes[kDepth].size,
          piece.axes[kHeight].out,
          piece.axes[kWidth].out,
          piece.channels,
          cells.counts[kHeight].data(),
          cells.counts[kWidth].data(),
          call.correction,
          scratch<double>(kPassA, (2 * kernel + 1) * kLongestRoll)};
}

void piece_moments(const Call& call, const Piece& piece) {
  const Kernels& kernels = chosen_kernels();
  const Cells cells(call, piece);
  float *mean = windows_of(call.results[0], piece), *variance = windows_of(call.results[1], piece);
  if (rolls(call))
    return kernels.roll_moments(squares_of(call, piece, cells), cells.x, mean, variance);
  const double* squares = window_sums(piece, cells.x, kernels.add_squares, kSquares);
  with_totals(piece, cells, call.correction, [&](const Totals& totals, Index at) {
    kernels.moments(totals, squares + at, mean + at, variance + at);
  });
}

// The gradient by the dense array of a piece.
float* piece_gradient(const Call& call, const Piece& piece) {
  const Kernels& kernels = chosen_kernels();
  const Cells cells(call, piece);
  const float* of_mean = windows_of(call.operands[0], piece);
  const float* of_variance = windows_of(call.operands[1], piece);
  if (rolls(call)) {
    const Squares squares = squares_of(call, piece, cells);
    const Index size = squares.planes * squares.framed_rows() * squares.framed_row();
    float* const gradient = scratch<float>(kSums, piece.elements());
    kernels.roll_gradient(squares, of_mean, of_variance, scratch<double>(kSquares, size),
                          scratch<double>(kOffsets, size), cells.x, gradient);
    return gradient;
  }
  double* const slopes = scratch<double>(kSquares, piece.results());
  double* const offsets = scratch<double>(kOffsets, piece.results());
  with_totals(piece, cells, call.correction, [&](const Totals& totals, Index at) {
    kernels.moment_lines(totals, of_mean + at, of_variance + at, slopes + at, offsets + at);
  });
  // The sums have been used, so their buffer is free. That of the slopes is free after them.
  double* const cell_slopes = scratch<double>(kSums, piece.elements());
  spread<double>(piece, {}, kernels.add_doubles, slopes, cell_slopes);
  double* const cell_offsets = scratch<double>(kSquares, piece.elements());
  spread<double>(piece, {}, kernels.add_doubles, offsets, cell_offsets);
  kernels.apply_lines(cells.x, 1, piece.elements(), cell_slopes, cell_offsets, cells.x);
  if (cells.kept) kernels.keep(cells.kept, piece.elements(), cells.x);
  return cells.x;
}

bool runs_by_channels(const Call& call, const Pieces& pieces, const Threads& threads) {
  return !rolls(call) && pieces.run_by_channels(call, [&](const Windowed& part) {
    run({part, call.operation, call.correction}, threads);
  });
}

}  // namespace

void moments(const Call& call, const Threads& threads) {
  const Pieces pieces(call, call.operands[0], {kMomentElements, 32, rolls(call) ? 3 : 1});
  if (runs_by_channels(call, pieces, threads)) return;
  pieces.forward(threads, [&](const Piece& piece) { piece_moments(call, piece); });
}

void moment_gradient(const Call& call, const Threads& threads) {
  const Pieces pieces(call, call.results[0], {kMomentElements, 64, rolls(call) ? 3 : 1});
  if (runs_by_channels(call, pieces, threads)) return;
  pieces.backward(threads, static_cast<float*>(call.results[0].data),
                  [&](const Piece& piece) { return piece_gradient(call, piece); });
}

}  // namespace jaxpool::filters
