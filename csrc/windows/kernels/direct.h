// Method::kDirect: visits every tap of every job, with the vectors along the runs.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

template <class Op, class Source>
struct Direct {
  // These are copies, so the compiler knows that no store changes them.
  const Source source;
  const Sink<Op> sink;
  const Tap* const taps;
  const std::uint32_t codes_per_tap;
  const Arrays& arrays;

  JAXPOOL_INLINE Direct(const Stage& stage, const Arrays& arrays)
      : source(arrays),
        sink(arrays),
        taps(stage.taps.data()),
        codes_per_tap(stage.steps.codes_per_tap),
        arrays(arrays) {}

  template <int N>
  JAXPOOL_INLINE void strip(const Job& job, Index start, Places<Op, N> places) const {
    Prefetcher prefetcher(arrays, job, start);
    const Tap *const first = taps + job.first_tap, *const end = first + job.rows * job.count;
    Index from = job.source + start, to = job.target + start, dense = job.dense + start;
    for (int left = job.repeats; left > 0; --left) {
      prefetcher.step();
      Block<Op, N> total = fold(first, end, from, job.code, places);
      sink.finish_all(total, dense, places);
      sink.put(to, total, places);
      from += job.source_step;
      to += job.target_step;
      dense += job.dense_step;
    }
  }

  template <int N>
  JAXPOOL_INLINE Block<Op, N> fold(const Tap* tap, const Tap* end, Index from, std::uint32_t code,
                                   Places<Op, N> places) const {
    const auto block = [&](const Tap* at)
                           JAXPOOL_LAMBDA { return source.block(from + at->offset, places); };
    const auto code_of = [&](const Tap* at) JAXPOOL_LAMBDA {
      return TapCode{splat(code + at->code), splat(codes_per_tap)};
    };
    if (__builtin_expect(tap == end, 0)) return Block<Op, N>::empty();
    Block<Op, N> total;
    total.begin(block(tap), code_of(tap));
    ++tap;
    // Two taps at once take fewer instructions, which shows only where the taps need few.
    if constexpr (Source::kIsPlain && !kReadsCodes<Op> && !kIsRareSet) {
      for (; end - tap > 1; tap += 2)
        total.add(block(tap), code_of(tap), block(tap + 1), code_of(tap + 1));
      if (tap != end) total.add(block(tap), code_of(tap));
    } else {
      for (; tap != end; ++tap) total.add(block(tap), code_of(tap));
    }
    return total;
  }
};

template <class Op, class Source>
constexpr Kernel *pool_directly = for_each_strip < Op,
                 Direct<Op, Source>, kIsRareSet ? 1 : Source::kWidths > ;

}  // namespace jaxpool::windows::JAXPOOL_ISA
