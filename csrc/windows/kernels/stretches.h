// Method::kStretches: each result is made of one stretch of memory, as in a global pool of one
// channel. A job has `run` stretches of `count` elements, which follow each other.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

// Element `i` of a stretch belongs to strand `i % kStrands`, whatever the width of a vector. So
// every instruction set adds in the same order.
template <class Op>
using Strands = Block<Op, kStrands / kLanes>;

template <class Op>
JAXPOOL_INLINE Strands<Op> load_strands(const Stored<Op, false>& source, Index offset) {
  return source.block(offset, Places<Op, kStrands / kLanes>{kStrands - kLanes, kLanes});
}

template <class Op>
JAXPOOL_INLINE Strands<Op> fold_steps(const Stored<Op, false>& source, Index offset, Index steps) {
  auto total = Strands<Op>::empty();
  for (; steps > 0; --steps, offset += kStrands) {
    prefetch(source.values, offset * Index(sizeof(float)) + kPrefetchBytes, 1);
    total.add(load_strands(source, offset), TapCode::none());
  }
  return total;
}

// The error of a running sum grows with its length, so longer ones are added up in halves.
constexpr Index kMostSteps = 256;

template <class Op>
JAXPOOL_NOINLINE void fold_halves(Stored<Op, false> source, Index offset, Index steps,
                                  Strands<Op>& total) {
  if (steps <= kMostSteps) {
    total = fold_steps(source, offset, steps);
    return;
  }
  Strands<Op> second;
  fold_halves(source, offset, steps / 2, total);
  fold_halves(source, offset + steps / 2 * kStrands, steps - steps / 2, second);
  total.add(second, TapCode::none());
}

// Reduces a stretch of at least kStrands elements to one vector.
template <class Op>
JAXPOOL_INLINE typename Op::State fold_stretch(const Stored<Op, false>& source, Index offset,
                                               Index count) {
  const Index steps = (count - 1) / kStrands;
  Strands<Op> total;
  if (__builtin_expect(steps <= kMostSteps, 1)) {
    total = fold_steps(source, offset, steps);
  } else {
    Strands<Op> halves;
    fold_halves(source, offset, steps, halves);
    total = halves;
  }
  // The last step ends with the stretch, and leaves out what it shares with the one before.
  const Strands<Op> last = load_strands(source, offset + count - kStrands);
  const int shared = int((steps + 1) * kStrands - count);
  constexpr int kVectors = kStrands / kLanes;
  JAXPOOL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Ints is_new = lane_numbers<std::int32_t>() + v * kLanes >= shared;
    total.states[v] = Op::add(total.states[v], Op::only(is_new, last.states[v]), TapCode::none());
  }
  JAXPOOL_UNROLL
  for (int half = kVectors / 2; half > 0; half /= 2) {
    JAXPOOL_UNROLL
    for (int v = 0; v < half; ++v) {
      total.states[v] = Op::add(total.states[v], total.states[v + half], TapCode::none());
    }
  }
  return total.states[0];
}

// The first or the second half of each group of 2 * kHalf lanes, from two vectors.
template <int kHalf, bool kSecond>
struct Halves {
  static constexpr int from(int lane) {
    return (lane / kHalf * 2 + kSecond) * kHalf + lane % kHalf;
  }
};

// Reduces kCount vectors to one, in which each of them has kLanes / kCount lanes left.
template <class Op, int kCount>
JAXPOOL_INLINE typename Op::State fold_lanes(const typename Op::State* states) {
  if constexpr (kCount == 1) {
    return states[0];
  } else {
    const auto a = fold_lanes<Op, kCount / 2>(states).value;
    const auto b = fold_lanes<Op, kCount / 2>(states + kCount / 2).value;
    return Op::add({shuffle<Halves<kLanes / kCount, false>>(a, b)},
                   {shuffle<Halves<kLanes / kCount, true>>(a, b)}, TapCode::none());
  }
}

template <class Op>
void pool_stretches(const Stage& stage, const Arrays& arrays) {
  const Stored<Op, false> source(arrays);
  const Sink<Op> sink(arrays);
  for (const Job& job : stage.jobs) {
    for (Index start = 0; start < job.run; start += kLanes) {
      const Places<Op, 1> places = {0, std::min<Index>(job.run - start, kLanes)};
      typename Op::State states[kLanes];
      for (Index s = 0; s < kLanes; ++s) {
        const Index offset = job.source + (start + s) * job.count;
        states[s] = s < places.lanes ? fold_stretch(source, offset, job.count) : Op::empty();
      }
      Block<Op, 1> total = {{fold_lanes<Op, kLanes>(states)}};
      sink.finish_all(total, job.dense + start, places);
      sink.put(job.target + start, total, places);
    }
  }
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
