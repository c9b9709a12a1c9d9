// Method::kScan: pools along one axis, at a cost that does not depend on the length of the windows.
//
// The windows slide over a cell that is called the pivot. The part of a window before the pivot is
// a suffix, and all suffixes were computed when the pivot was set. The part after it is a prefix,
// which only grows. Once a window starts past the pivot, its end becomes the next pivot. Nothing is
// ever subtracted, so a NaN or a huge value affects only the windows that hold it.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

// The most floats that are added one after another. The rounding error grows with their number.
constexpr Index kAddedInTurn = 64;

// A suffix or a prefix, which grows by one tap at a time. With kSettles it is a sum of floats in
// two parts: the recent taps, and the earlier ones.
template <class Op, int N, bool kSettles>
struct Growing {
  Block<Op, N> recent, earlier;
  Index taps;

  static JAXPOOL_INLINE Growing empty() {
    return {Block<Op, N>::empty(), Block<Op, N>::empty(), 0};
  }

  JAXPOOL_INLINE void append(const Block<Op, N>& tap) {
    recent.add(tap, TapCode::none());
    settle();
  }

  JAXPOOL_INLINE void prepend(Block<Op, N> tap) {
    tap.add(recent, TapCode::none());
    recent = tap;
    settle();
  }

  JAXPOOL_INLINE Block<Op, N> total() const {
    Block<Op, N> both = recent;
    if constexpr (kSettles) both.add(earlier, TapCode::none());
    return both;
  }

  // Adds the recent part to the earlier one, and keeps exactly what that addition has rounded away.
  JAXPOOL_INLINE void settle() {
    if constexpr (kSettles) {
      if (++taps % kAddedInTurn != 0) return;
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        Floats &a = earlier.states[v].value, &b = recent.states[v].value;
        const Floats sum = a + b, from_b = sum - a, lost = (a - (sum - from_b)) + (b - from_b);
        a = sum;
        b = or_zero(lost == lost, lost);  // An infinite sum would turn into NaN.
      }
    }
  }
};

// Each job is the start of a line of runs along the axis. While it is scanned, codes count from the
// line's start.
template <class Op, class Source, bool kSettles>
struct Scanner {
  const Source source;
  const Sink<Op> sink;
  const Taps* windows;
  Index window_count, step, period, source_pitch, target_pitch, dense_pitch;
  std::uint32_t tap_code;
  const Arrays& arrays;

  JAXPOOL_INLINE Scanner(const Stage& stage, const Arrays& arrays)
      : source(arrays),
        sink(arrays),
        windows(stage.scan.taps.data()),
        window_count(Index(stage.scan.taps.size())),
        step(stage.scan.step),
        period(stage.scan.period),
        source_pitch(stage.scan.source_pitch),
        target_pitch(stage.scan.target_pitch),
        dense_pitch(stage.scan.dense_pitch),
        tap_code(stage.scan.tap_code),
        arrays(arrays) {}

  template <int N>
  JAXPOOL_INLINE void strip(Job job, Index start, Places<Op, N> places) const {
    Prefetcher prefetcher(arrays, job, start);
    job.source += start, job.target += start, job.dense += start;
    for (; job.repeats > 0; --job.repeats) {
      // With dilation, the windows fall into classes that share no taps.
      for (Index first = 0; first < std::min(period, window_count); ++first)
        slide(job, places, first, prefetcher);
      job.source += job.source_step;
      job.target += job.target_step;
      job.dense += job.dense_step;
    }
  }

  template <int N>
  static JAXPOOL_INLINE Block<Op, N> moved(Block<Op, N> block, std::uint32_t code) {
    if constexpr (kReadsCodes<Op>) {
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        // Codes along a whole line may wrap around, which must not reach the sign of kNoCode.
        const Words before = block.states[v].code;
        block.states[v].code = ((before + code) & ~kNoCode) | (before & kNoCode);
      }
    }
    return block;
  }

  // Leaves exactly kNoCode where there is no winner, so that later passes can add to it.
  template <int N>
  static JAXPOOL_INLINE void clear_losers([[maybe_unused]] Block<Op, N>& block) {
    if constexpr (kReadsCodes<Op>) {
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        Words& code = block.states[v].code;
        code = code < kNoCode ? code : splat(kNoCode);
      }
    }
  }

  // `number` counts only the cells that the class of windows has taps on.
  template <int N>
  JAXPOOL_INLINE Block<Op, N> tap(Index origin, Places<Op, N> places, Index number) const {
    const Index offset = origin + number * step * source_pitch;
    return moved(source.block(offset, places), std::uint32_t(number) * tap_code);
  }

  template <int N>
  JAXPOOL_INLINE void slide(const Job& job, Places<Op, N> places, Index first_window,
                            Prefetcher& prefetcher) const {
    using B = Block<Op, N>;
    B* const suffixes = static_cast<B*>(arrays.suffixes);  // Counted back from the pivot.
    auto prefix = Growing<Op, N, kSettles>::empty();
    Index pivot = 0, prefix_end = 0;
    for (Index window = first_window; window < window_count; window += period) {
      prefetcher.step();
      const Taps taps = windows[window];
      B total = B::empty();
      if (taps.count > 0) {
        const Index begin = quotient(taps.first, step), end = begin + taps.count;
        const Index origin = job.source + (taps.first - begin * step) * source_pitch;
        if (begin >= pivot) {
          pivot = prefix_end = end;
          auto suffix = prefix = Growing<Op, N, kSettles>::empty();
          for (Index back = 0; back < taps.count; ++back) {
            suffix.prepend(tap(origin, places, end - 1 - back));
            suffixes[back] = total = suffix.total();
          }
        } else {
          for (; prefix_end < end; ++prefix_end) prefix.append(tap(origin, places, prefix_end));
          total = suffixes[pivot - 1 - begin];
          total.add(prefix.total(), TapCode::none());
        }
        total = moved(total, std::uint32_t(taps.skipped - begin) * tap_code);
        clear_losers(total);
      }
      sink.finish_all(total, job.dense + window * dense_pitch, places);
      sink.put(job.target + window * target_pitch, total, places);
    }
  }
};

template <class Op, class Source>
void pool_by_scanning(const Stage& stage, const Arrays& arrays) {
  constexpr int kLoops = kIsRareSet ? 1 : kReadsCodes<Op> ? 1 + kBlock : 2 + kBlock;
  if constexpr (std::is_same_v<Op, Sum<float>>) {
    if (stage.scan.longest > kAddedInTurn)
      return for_each_strip<Op, Scanner<Op, Source, true>, kLoops>(stage, arrays);
  }
  for_each_strip<Op, Scanner<Op, Source, false>, kLoops>(stage, arrays);
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
