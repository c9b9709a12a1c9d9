// Where the windows along one axis lie. This mirrors `Sliding` and `Bins` of window.py.
//
// A *cell* is a position in the spatial axes of the array that is pooled. A *tap* is a position
// within a window, and the taps of a window are numbered in row-major order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "runtime/index.h"

namespace jaxpool {

// Every call has three spatial axes: depth, height and width. Missing ones have size 1.
constexpr int kRank = 3;
constexpr int kDepth = 0, kHeight = 1, kWidth = 2;

// The cells that one result is made of: `count` evenly spaced positions from `first` on.
struct Taps {
  Index first = 0;
  std::int32_t count = 0;
  std::int32_t skipped = 0;  // Which tap of the (first) window lies on the (first) cell.
};

// What the padding holds. With kNone it holds nothing. Otherwise it takes part like any cell.
enum class Mode { kNone, kZeros, kReflect, kSymmetric, kReplicate, kCircular };

// What a position holds if it copies no cell. Where two axes disagree, the lesser counts.
constexpr Index kZero = -1;
constexpr Index kAbsent = -2;

struct Axis {
  bool bins = false;
  Index size = 1;
  Index out = 1;
  Index kernel = 1;  // For bins, the longest.
  Index stride = 1;
  Index dilation = 1;
  Index low = 0;
  Index high = 0;
  Mode mode = Mode::kNone;

  // The cell that lies at a position or is copied to it, or else kZero or kAbsent.
  Index cell(Index position) const {
    if (0 <= position && position < size) return position;
    if (position >= size + high) return kAbsent;
    const auto wrapped = [=](Index period) { return (position % period + period) % period; };
    switch (mode) {
      case Mode::kNone:
        break;
      case Mode::kZeros:
        return kZero;
      case Mode::kReflect: {
        const Index period = std::max<Index>(2 * size - 2, 1), phase = wrapped(period);
        return std::min(phase, period - phase);
      }
      case Mode::kSymmetric:
        return std::min(wrapped(2 * size), 2 * size - 1 - wrapped(2 * size));
      case Mode::kReplicate:
        return position < 0 ? 0 : size - 1;
      case Mode::kCircular:
        return wrapped(size);
    }
    return kAbsent;
  }

  // The positions that take part like cells.
  Range real() const { return mode == Mode::kNone ? Range{0, size} : Range{-low, size + high}; }
  // The positions that a divisor counts, which are all but the overhang if `padded`.
  Range counted(bool padded) const { return padded ? Range{-low, size + high} : real(); }
  bool has_copies() const { return mode != Mode::kNone && mode != Mode::kZeros; }
  Index span() const { return dilation * (kernel - 1) + 1; }
  bool is_identity() const { return size == out && kernel == 1 && stride == 1 && low == 0; }
  bool is_whole() const { return !bins && out == 1 && kernel == size && dilation == 1 && low == 0; }

  // Whether every tap of every window lies within `within`.
  bool keeps_within(Range within) const {
    return !bins && -low >= within.begin && extent(out - 1).end <= within.end;
  }

  // From the first tap of window `i` to just past its last, padding included.
  Range extent(Index i) const {
    if (bins) return {quotient(i * size, out), ceil_div((i + 1) * size, out)};
    return {i * stride - low, i * stride - low + span()};
  }

  // The taps of window `i` that fall inside `within`.
  Taps window(Index i, Range within) const {
    const Range all = extent(i);
    const Index end = std::min(all.end, within.end);
    const Index skipped = ceil_div(std::max<Index>(within.begin - all.begin, 0), dilation);
    const Index first = all.begin + skipped * dilation;
    if (first >= end) return {};
    return {first, std::int32_t(ceil_div(end - first, dilation)), std::int32_t(skipped)};
  }

  // The windows whose extent meets `cells`.
  Range windows_over(Range cells) const {
    if (bins) return {quotient(cells.begin * out, size), ceil_div(cells.end * out, size)};
    const Index end = std::min(out, ceil_div(cells.end + low, stride));
    const Index begin = ceil_div(std::max<Index>(cells.begin + low - span() + 1, 0), stride);
    return {std::min(begin, end), end};
  }

  // How far apart two windows are that share a cell.
  Index sharing_step() const { return dilation / std::gcd(stride, dilation); }

  // The windows that have a tap on cell `i`. They are `sharing_step()` apart.
  Taps windows_on(Index i) const {
    const Range near = windows_over({i, i + 1});
    if (dilation == 1) {
      return {near.begin, std::int32_t(near.size()), std::int32_t(i - extent(near.begin).begin)};
    }
    const Index last_tap = std::min(kernel - 1, (i + low) / dilation);
    for (Index tap = last_tap; tap >= 0 && tap > last_tap - stride; --tap) {
      const Index start = i + low - tap * dilation;
      if (start % stride != 0) continue;
      const Index first = start / stride;
      if (first >= near.end) break;
      return {first, std::int32_t(ceil_div(near.end - first, sharing_step())), std::int32_t(tap)};
    }
    return {};
  }
};

// An axis in the direction that a kernel walks it: each target is made of some sources. Forward,
// a window is made of cells. Backward, a cell is made of the windows that hold it.
struct Mapping {
  Axis axis;
  bool backward = false;

  Index sources() const { return backward ? axis.out : axis.size; }
  Index targets() const { return backward ? axis.size : axis.out; }

  Taps taps(Index target) const {
    return backward ? axis.windows_on(target) : axis.window(target, {0, axis.size});
  }

  // The distance between the taps of one target.
  Index step() const { return backward ? axis.sharing_step() : axis.dilation; }

  // How the number of the tap changes from one source of a target to the next. Not for bins.
  Index tap_step() const { return backward ? -axis.stride * step() / axis.dilation : 1; }

  // With dilation, the targets fall into this many classes, which share no sources.
  Index period() const { return backward ? axis.dilation : axis.sharing_step(); }

  // A range that holds every source of the given targets.
  Range reach(Range targets) const {
    if (backward) return axis.windows_over(targets);
    return {std::clamp<Index>(axis.extent(targets.begin).begin, 0, axis.size),
            std::clamp<Index>(axis.extent(targets.end - 1).end, 0, axis.size)};
  }

  // Averages, for estimates of cost.
  double sources_per_target() const { return double(sources()) / double(targets()); }
  double taps_per_target() const {
    return double(std::min(axis.kernel, axis.size)) * (backward ? sources_per_target() : 1.0);
  }
};

}  // namespace jaxpool
