// Blurs and moments, as one pass along each axis of a piece.
#include <cstdint>
#include <type_traits>

#include "filters/call.h"
#include "filters/loops.h"
#include "runtime/pieces.h"

namespace jaxpool::filters {
namespace {

constexpr Index kBlurElements = 32 << 10;
constexpr Index kMomentElements = 32 << 10;

// A sum of more terms than this is made of shorter sums.
constexpr Index kDirectTerms = 10;

// The scratch buffers. The passes use kPassA and kPassB in turn.
enum { kDense, kPassA, kPassB, kLong, kSums, kSquares, kCounts, kOffsets };

// One axis of an array, which is `outer` blocks of one row of `inner` elements for each position.
struct Along {
  Index outer, inner;
  Axis axis;

  // The axes before `a` are pooled, and those after it are not.
  Along(const Piece& piece, int a)
      : outer(piece.items.size()), inner(piece.channels), axis(piece.axes[a]) {
    for (int b = 0; b < a; ++b) outer *= piece.axes[b].out;
    for (int b = a + 1; b < kRank; ++b) inner *= piece.axes[b].size;
  }
  Index cells() const { return outer * axis.size * inner; }
  Index windows() const { return outer * axis.out * inner; }
};

// The axes that need a pass. There is always one, since passes also convert and copy.
std::vector<int> moving_axes(const Piece& piece) {
  std::vector<int> axes;
  for (int a = 0; a < kRank; ++a) {
    if (piece.axes[a].kernel > 1 || piece.axes[a].stride > 1) axes.push_back(a);
  }
  return axes.empty() ? std::vector<int>{kWidth} : axes;
}

// Each window's sum, with one term for each tap.
template <class T, class E>
void sum_directly(const Along& along, const float* weights, Summer<T, E> sum, const T* from,
                  E* to) {
  const Axis& axis = along.axis;
  const Index inner = along.inner, step = axis.dilation * inner;
  if (axis.stride == 1 || (axis.stride == 2 && inner == 1)) {
    const Index length = axis.out * inner;
    return sum.rows(
        {axis.kernel, step, weights, length, axis.stride, along.outer, axis.size * inner}, from,
        to);
  }
  for (Index block = 0; block < along.outer; ++block) {
    sum.rows({axis.kernel, step, weights, inner, 1, axis.out, axis.stride * inner},
             from + block * axis.size * inner, to + block * axis.out * inner);
  }
}

// Each window's plain sum. Windows that overlap share partial sums: by sliding, or as sums of 4
// taps, then of 16, and so on. Nothing is subtracted, so a NaN or a huge value stays in the windows
// that hold it.
template <class T>
void add_up(const Along& along, Summer<T, double> sum, const T* from, double* to) {
  constexpr Index kParts = 4;
  const Axis& axis = along.axis;
  // In a longer one, rounding errors would add up, and give equal cells a variance.
  constexpr Index kLongestSlide = 32;
  if (axis.stride == 1 && axis.dilation == 1 && along.inner >= kColumns && kParts < axis.kernel &&
      axis.kernel <= kLongestSlide) {
    return sum.sliding({along.outer, axis.out, axis.kernel, along.inner}, from, to);
  }
  Along rest = along;
  Index &kernel = rest.axis.kernel, step = along.axis.dilation * along.inner;
  // With few elements side by side, a strided sum leaves most of each vector empty.
  const Index terms = along.inner < kParts ? kernel : kernel / along.axis.stride;
  if (terms <= kDirectTerms) return sum_directly(along, nullptr, sum, from, to);

  const Summer<double, double> add = chosen_kernels().add_doubles;
  const Index starts = along.cells() - (kernel - 1) * step;
  double* blocks = scratch<double>(kLong, 2 * round_up(along.cells(), 8));
  double* totals = blocks + round_up(along.cells(), 8);
  bool adds = false;
  const auto shorten = [&](auto sum_of, auto* source) {
    if (const Index left = kernel % kParts) {
      sum_of.rows({left, step, nullptr, starts, 1, 1, 0, adds}, source + (kernel - left) * step,
                  totals);
      adds = true;
    }
    kernel /= kParts;
    sum_of.rows({kParts, step, nullptr, starts + (kernel - 1) * kParts * step}, source, blocks);
    step *= kParts;
  };
  shorten(sum, from);
  while (kernel > 2 * kParts) shorten(add, blocks);
  add.rows({kernel, step, nullptr, starts, 1, 1, 0, adds}, blocks, totals);
  kernel = 1;
  sum_directly(rest, nullptr, add, totals, to);
}

// Puts each window's value at its first tap, among zeros. A cell's share of those values is then a
// sum at stride 1 over the reversed taps, which the returned axis describes.
template <class E>
Along place_at_starts(Along along, const E* from, E* to) {
  Axis& axis = along.axis;
  const Index inner = along.inner, length = axis.size + axis.span() - 1, stride = axis.stride;
  std::memset(to, 0, along.outer * length * inner * sizeof(E));
  for (Index block = 0; block < along.outer; ++block, from += axis.out * inner) {
    E* first = to + (block * length + axis.span() - 1) * inner;
    if (stride == 1) {
      std::copy_n(from, axis.out * inner, first);
    } else if (inner == 1) {
      for (Index i = 0, out = axis.out; i < out; ++i) first[i * stride] = from[i];
    } else {
      for (Index i = 0; i < axis.out; ++i) {
        std::copy_n(from + i * inner, inner, first + i * stride * inner);
      }
    }
  }
  axis = {false, length, axis.size, axis.kernel, 1, axis.dilation};
  return along;
}

// Gives each row of cells the sum of the rows of windows that hold it. `weights` may be null.
template <class E>
void spread_rows(const Along& along, const float* weights, Summer<E, E> sum, const E* from, E* to) {
  const Axis& axis = along.axis;
  const Mapping mapping = {axis, true};
  const Index inner = along.inner, step = mapping.step(), tap_step = mapping.tap_step();
  std::vector<float> own(axis.kernel);
  for (Index cell = 0; cell < axis.size; ++cell) {
    const Taps taps = mapping.taps(cell);
    for (Index j = 0; weights && j < taps.count; ++j) own[j] = weights[taps.skipped + j * tap_step];
    for (Index block = 0; block < along.outer; ++block) {
      sum.rows({taps.count, step * inner, own.data(), inner},
               from + (block * axis.out + taps.first) * inner,
               to + (block * axis.size + cell) * inner);
    }
  }
}

// The transpose of all passes. `weights_of(a)` gives those of an axis, or none for plain sums.
template <class E, class Weights>
E* spread(const Piece& piece, const E* values, int buffer, Summer<E, E> sum, Weights weights_of) {
  constexpr Index kLongRow = 48;
  const std::vector<int> axes = moving_axes(piece);
  E* result = nullptr;
  for (std::size_t left = axes.size(); left-- > 0;) {
    const Along along(piece, axes[left]);
    std::vector<float> weights = weights_of(axes[left]);
    // Only scratch may be read past its end, so the first pass always places its values.
    const E* from = result ? result : values;
    const bool by_rows = result && along.inner >= kLongRow && along.axis.kernel <= kDirectTerms;
    result = scratch<E>(left % 2 ? kPassB : buffer, along.cells());
    if (by_rows) {
      spread_rows(along, weights.empty() ? nullptr : weights.data(), sum, from, result);
      continue;
    }
    E* placed = scratch<E>(kPassA, 2 * along.cells());
    const Along reversed = place_at_starts(along, from, placed);
    if constexpr (std::is_same_v<E, float>) {
      std::reverse(weights.begin(), weights.end());
      sum_directly<E, E>(reversed, weights.data(), sum, placed, result);
    } else {
      add_up<E>(reversed, sum, placed, result);
    }
  }
  return result;
}

// Each window's sum of what `first` makes of the dense array, in the given buffer.
const double* window_sums(const Piece& piece, const float* dense, Summer<float, double> first,
                          int buffer) {
  const std::vector<int> axes = moving_axes(piece);
  double* sums = nullptr;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Along along(piece, axes[i]);
    double* to = scratch<double>(i + 1 == axes.size() ? buffer : kPassA + int(i), along.windows());
    i == 0 ? add_up(along, first, dense, to)
           : add_up<double>(along, chosen_kernels().add_doubles, sums, to);
    sums = to;
  }
  return sums;
}

// How many cells each window along one axis has.
std::vector<double> counts_along(const Piece& piece, int a) {
  const Axis& whole = piece.whole[a];
  const bool padded = whole.mode != Mode::kNone;
  const Range within = {padded ? -whole.low : 0, whole.size + (padded ? whole.high : 0)};
  const Index first = (piece.starts[a] + whole.low) / whole.stride;
  std::vector<double> counts(piece.axes[a].out);
  for (Index i = 0; i < piece.axes[a].out; ++i) counts[i] = whole.window(first + i, within).count;
  return counts;
}

// Calls `visit(totals, at)` for stretches of a piece's windows, and leaves `x` in kDense.
template <class Visit>
void with_totals(const Piece& piece, const Array& x, const Array* mask, double correction,
                 Visit visit) {
  const Summer<float, double> add = chosen_kernels().add_floats;
  float* dense = scratch<float>(kDense, piece.elements());
  const double* counts = nullptr;
  if (mask) {
    const auto* kept = static_cast<const std::uint8_t*>(mask->data);
    piece.for_each_stretch([=](Index at, Index from, Index count) {
      for (Index i = 0; i < count; ++i)
        dense[at + i] = from < 0 ? from == kZero : kept[from + i] != 0;
    });
    counts = window_sums(piece, dense, add, kCounts);
  }
  piece.gather(static_cast<const float*>(x.data), dense);
  const double* sums = window_sums(piece, dense, add, kSums);
  if (mask) return visit(Totals{sums, counts, 1, correction, piece.results()}, 0);

  const Index length = piece.axes[kWidth].out * piece.channels;
  double *row = scratch<double>(kCounts, length), *next = row;
  for (double count : counts_along(piece, kWidth)) next = std::fill_n(next, piece.channels, count);
  const std::vector<double> depths = counts_along(piece, 0), heights = counts_along(piece, 1);
  for (Index at = 0; at < piece.results();) {
    for (double depth : depths) {
      for (double height : heights) {
        visit(Totals{sums + at, row, depth * height, correction, length}, at);
        at += length;
      }
    }
  }
}

float* floats(const Array& array, const Piece& piece) {
  return static_cast<float*>(array.data) + piece.first_result;
}

}  // namespace

void blur(const Call& call, const Threads& threads) {
  const bool backward = call.operation == Operation::kBlurTranspose;
  const Array &x = call.operands[0], &table = call.operands[1], &y = call.results[0];
  const Index rows = table.shape[0], columns = table.shape[1];
  const Pieces pieces(call, backward ? y : x, kBlurElements, 12, true, rows == 1);

  // The coefficients of an axis. The first pass also takes those of the axes that have none.
  const auto weights_of = [&](const Piece& piece, int a) {
    const float* row = static_cast<const float*>(table.data) + piece.items.begin % rows * columns;
    const std::vector<int> moving = moving_axes(piece);
    std::vector<float> weights;
    float factor = 1;
    for (int b = 0; b < kRank; row += call.axes[b++].kernel) {
      if (b == a) weights.assign(row, row + call.axes[b].kernel);
      if (a == moving[0] && !std::count(moving.begin(), moving.end(), b)) factor *= *row;
    }
    for (float& weight : weights) weight *= factor;
    return weights;
  };
  const Summer<float, float> weigh = chosen_kernels().weigh;
  if (backward) {
    return pieces.backward(threads, static_cast<float*>(y.data), [&](const Piece& piece) {
      return spread<float>(piece, floats(x, piece), kDense, weigh,
                           [&](int a) { return weights_of(piece, a); });
    });
  }
  pieces.forward(threads, [&](const Piece& piece) {
    float* from = scratch<float>(kDense, piece.elements());
    piece.gather(static_cast<const float*>(x.data), from);
    const std::vector<int> axes = moving_axes(piece);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Along along(piece, axes[i]);
      const bool last = i + 1 == axes.size();
      float* to = last ? floats(y, piece) : scratch<float>(kPassA + int(i), along.windows());
      sum_directly<float, float>(along, weights_of(piece, axes[i]).data(), weigh, from, to);
      from = to;
    }
  });
}

void moments(const Call& call, const Threads& threads) {
  const Array* mask = call.mask ? &*call.mask : nullptr;
  const Kernels& kernels = chosen_kernels();
  const Pieces pieces(call, call.operands[0], kMomentElements, 32);
  pieces.forward(threads, [&](const Piece& piece) {
    float *mean = floats(call.results[0], piece), *variance = floats(call.results[1], piece);
    const double* squares = nullptr;
    with_totals(piece, call.operands[0], mask, call.correction,
                [&](const Totals& totals, Index at) {
                  if (!squares) {
                    const float* dense = scratch<float>(kDense, piece.elements());
                    squares = window_sums(piece, dense, kernels.add_squares, kSquares);
                  }
                  kernels.moments(totals, squares + at, mean + at, variance + at);
                });
  });
}

void moment_gradient(const Call& call, const Threads& threads) {
  const Array* mask = call.mask ? &*call.mask : nullptr;
  const Kernels& kernels = chosen_kernels();
  const Pieces pieces(call, call.results[0], kMomentElements, 64);
  pieces.backward(threads, static_cast<float*>(call.results[0].data), [&](const Piece& piece) {
    const float* of_mean = floats(call.operands[0], piece);
    const float* of_variance = floats(call.operands[1], piece);
    double* slopes = scratch<double>(kSquares, piece.results());
    double* offsets = scratch<double>(kOffsets, piece.results());
    with_totals(
        piece, call.operands[2], mask, call.correction, [&](const Totals& totals, Index at) {
          kernels.moment_lines(totals, of_mean + at, of_variance + at, slopes + at, offsets + at);
        });
    const auto none = [](int) { return std::vector<float>(); };
    // The sums have been used, so their buffer is free. That of the slopes is free after them.
    slopes = spread<double>(piece, slopes, kSums, kernels.add_doubles, none);
    offsets = spread<double>(piece, offsets, kSquares, kernels.add_doubles, none);
    float* dense = scratch<float>(kDense, piece.elements());
    kernels.apply_lines(dense, 1, piece.elements(), slopes, offsets, dense);
    return dense;
  });
}

}  // namespace jaxpool::filters
