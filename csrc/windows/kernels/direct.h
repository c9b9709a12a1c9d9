// Method::kDirect: visits every tap of every job, with the vectors along the runs.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

template <class Op, class Source>
struct Direct {
#if defined(__x86_64__) && !defined(JAXPOOL_TARGET)
  static constexpr Unrolled kUnrolled = Unrolled::kNone;  // Few x86 processors lack AVX2.
#else
  static constexpr Unrolled kUnrolled = Source::kUnrolled;
#endif
  // These are copies, so the compiler knows that no store changes them.
  const Source source;
  const Sink<Op> sink;
  const Steps steps;
  const Arrays& arrays;

  template <int N>
  JAXPOOL_INLINE void strip(const Job& job, Places<Op, N> places) const {
    // Rows of up to three taps have loops of their own.
    if constexpr (kUnrolled == Unrolled::kAll ||
                  (kUnrolled == Unrolled::kWholeBlocks && N == kBlock)) {
      if (job.count == 3) return repeat<3>(job, places);
      if (job.count == 2) return repeat<2>(job, places);
      // One tap is usual only going backward.
      if constexpr (!Op::kSelects && std::is_same_v<typename Op::Element, float>) {
        if (job.count == 1) return repeat<1>(job, places);
      }
    }
    repeat<0>(job, places);
  }

  // A kCount of 0 stands for any number of taps in a row.
  template <int kCount, int N>
  JAXPOOL_INLINE void repeat(const Job job, Places<Op, N> places) const {
    Prefetcher prefetcher(arrays, job);
    Index from = job.source, to = job.target, dense = job.dense;
    for (int left = job.repeats; left > 0; --left) {
      prefetcher.step();
      Block<Op, N> total = fold<kCount>(job, from, places);
      sink.finish_all(total, dense, places);
      sink.put(to, total, places);
      from += job.source_step;
      to += job.target_step;
      dense += job.dense_step;
    }
  }

  template <int kCount, int N>
  JAXPOOL_INLINE Block<Op, N> fold(const Job& job, Index from, Places<Op, N> places) const {
    Block<Op, N> total;
    std::uint32_t code = job.code;
    if constexpr (kCount == 0) {
      // A job without taps has no rows.
      total = Block<Op, N>::all(job.rows > 0 ? Op::start() : Op::empty());
      for (int row = 0; row < job.rows; ++row, from += steps.row, code += steps.row_code) {
        int tap = 0;
        if constexpr (kUnrolled == Unrolled::kAll && !kReadsCodes<Op>) {
          for (; tap + 1 < job.count; tap += 2) add_taps<2>(total, from, code, tap, places);
          if (tap < job.count) add_taps<1>(total, from, code, tap, places);
        } else {
          for (; tap < job.count; ++tap) add_taps<1>(total, from, code, tap, places);
        }
      }
    } else {
      total.begin(source.block(from, places), code_of(code, 0));
      add_taps<kCount - 1>(total, from, code, 1, places);
      for (int row = 1; row < job.rows; ++row) {
        add_taps<kCount>(total, from += steps.row, code += steps.row_code, 0, places);
      }
    }
    return total;
  }

  // Adds kTaps (up to 3) taps of a row, from number `tap` on.
  template <int kTaps, int N>
  JAXPOOL_INLINE void add_taps(Block<Op, N>& total, Index row, std::uint32_t code, int tap,
                               Places<Op, N> places) const {
    const Index from = row + tap * steps.tap;
    if constexpr (kTaps == 1) {
      total.add(source.block(from, places), code_of(code, tap));
    } else if constexpr (kTaps >= 2) {
      total.add(source.block(from, places), code_of(code, tap),
                source.block(from + steps.tap, places), code_of(code, tap + 1));
      add_taps<kTaps - 2>(total, row, code, tap + 2, places);
    }
  }

  JAXPOOL_INLINE TapCode code_of(std::uint32_t row_code, int tap) const {
    return {splat(row_code + tap * steps.tap_code), splat(steps.codes_per_tap)};
  }
};

template <class Op, class Source>
void pool_directly(const Stage& stage, const Arrays& arrays) {
  for_each_strip<Op>(stage,
                     Direct<Op, Source>{Source(arrays), Sink<Op>(arrays), stage.steps, arrays});
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
