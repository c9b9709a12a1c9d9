// Sums over the windows of a piece, and their transposes, as one pass along each axis.
#pragma once

#include <type_traits>

#include "filters/loops.h"
#include "runtime/pieces.h"

namespace jaxpool::filters {

// A sum of more terms than this is made of shorter sums.
constexpr Index kDirectTerms = 10;

// The scratch buffers. The passes use kPassA and kPassB in turn.
enum { kDense, kPassA, kPassB, kLong, kSums, kSquares, kCounts, kOffsets, kKept };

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
struct MovingAxes {
  int axes[kRank] = {kWidth};
  int count = 0;

  explicit MovingAxes(const Axis (&all)[kRank]) {
    for (int a = 0; a < kRank; ++a) {
      if (all[a].kernel > 1 || (all[a].stride > 1 && all[a].out > 1)) axes[count++] = a;
    }
    count = std::max(count, 1);
  }
};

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

// Adds each window's row to the rows of its cells, one element at a time.
template <class E>
void spread_singly(const Along& along, const float* weights, const E* from, E* to) {
  const Axis axis = along.axis;
  const Index inner = along.inner, step = axis.dilation * inner;
  std::fill_n(to, along.cells(), E());
  for (Index block = 0; block < along.outer; ++block, to += axis.size * inner) {
    for (Index window = 0; window < axis.out; ++window) {
      for (Index t = 0; t < inner; ++t) {
        const E value = *from++;
        E* const first = to + window * axis.stride * inner + t;
        for (Index tap = 0; tap < axis.kernel; ++tap) {
          first[tap * step] += weights ? value * weights[tap] : value;
        }
      }
    }
  }
}

// The transpose of one pass. Floats have weights, and doubles have none.
template <class E>
void spread_along(const Along& along, const float* weights, Summer<E, E> sum, const E* from,
                  E* to) {
  constexpr bool kWeighted = std::is_same_v<E, float>;
  const Axis& axis = along.axis;
  // Among zeros, the vectors are always full, but all but one in `stride` terms are wasted. Long
  // plain sums gain more than that by sharing their partial sums.
  constexpr Index kLongestWastedStride = 4;
  const bool shares_sums =
      !kWeighted && axis.kernel / axis.stride > kDirectTerms && axis.out > kDirectTerms;
  if (!shares_sums && along.inner >= kWidestLanes) {
    const Mapping mapping = {axis, true};
    std::vector<Taps> taps(axis.size);
    for (Index cell = 0; cell < axis.size; ++cell) taps[cell] = mapping.taps(cell);
    return sum.spread({along.outer, along.inner, axis.out, axis.size, taps.data(), mapping.step(),
                       mapping.tap_step(), weights},
                      from, to);
  }
  const bool wastes = axis.stride > std::min(axis.kernel, kLongestWastedStride) ||
                      axis.out * kLongestWastedStride < axis.size;
  if (!shares_sums && wastes) return spread_singly(along, weights, from, to);
  E* const placed = scratch<E>(kPassA, 2 * along.cells());
  const Along reversed = place_at_starts(along, from, placed);
  if constexpr (kWeighted) {
    float* const backward = scratch<float>(kLong, axis.kernel);
    std::reverse_copy(weights, weights + axis.kernel, backward);
    sum_directly<E, E>(reversed, backward, sum, placed, to);
  } else {
    add_up<E>(reversed, sum, placed, to);
  }
}

// The transpose of all passes, into a dense array. `weights` has those of each axis.
template <class E>
void spread(const Piece& piece, const float* const (&weights)[kRank], Summer<E, E> sum,
            const E* values, E* dense) {
  const MovingAxes moving(piece.axes);
  for (int left = moving.count; left-- > 0;) {
    const Along along(piece, moving.axes[left]);
    E* const to = left == 1 ? scratch<E>(kPassB, along.cells()) : dense;
    spread_along(along, weights[moving.axes[left]], sum, values, to);
    values = to;
  }
}

// A piece's part of an array that has a float32 for each window.
inline float* windows_of(const Array& array, const Piece& piece) {
  return static_cast<float*>(array.data) + piece.first_result;
}

}  // namespace jaxpool::filters
