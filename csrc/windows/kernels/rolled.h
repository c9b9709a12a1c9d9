// Method::kRolled: pools small square windows in one pass, by following `Rolls`.
//
// Its loops are so short that every branch shows. So each kind of line has a loop of its own, and
// whatever is rare is left to one function that they share.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

template <class Op, int kCount>
JAXPOOL_INLINE Floats fold_in_order(const Floats (&taps)[kCount]) {
  Floats total = taps[0];
  JAXPOOL_UNROLL
  for (int i = 1; i + 1 < kCount; i += 2) {
    total =
        Op::kSelects ? larger_or_nan(total, taps[i], taps[i + 1]) : total + taps[i] + taps[i + 1];
  }
  if constexpr (kCount % 2 == 1) return total;
  return Op::kSelects ? larger_or_nan(total, taps[kCount - 1]) : total + taps[kCount - 1];
}

template <class Op>
JAXPOOL_NOINLINE void finish_fully(const Sink<Op>& sink, const Job& job, Index target, Index dense,
                                   Floats value) {
  Block<Op, 1> total = {{{value}}};
  const Places<Op, 1> places = {0, job.run};
  sink.finish_all(total, job.dense + dense, places);
  sink.put(job.target + target, total, places);
}

// Takes N jobs through all steps. At stride 2 there is one channel, and the lanes stay in the order
// of `load_alternate` until they are stored.
template <class Op, int kSide, int kStride, int N, Rolls::Line::Kind kKind>
JAXPOOL_NOINLINE void roll(const Rolls& rolls, const Job* jobs, const Sink<Op>& sink,
                           const Arrays& arrays) {
  constexpr bool kWeighs = !Op::kSelects;
  const Rolls::Line& line = rolls.lines[jobs->code];
  const float* const source = static_cast<const float*>(arrays.source_values) + jobs->source;
  const float *slots[kSide], *wrapped[kSide];
  Floats counts[kSide], weights[kSide];
  JAXPOOL_UNROLL
  for (int slot = 0; slot < kSide; ++slot) {
    slots[slot] = source + (kStride == 1 ? line.offsets[slot] : slot / 2 * 2);
    wrapped[slot] = source + line.wrapped[slot];
    counts[slot] = read<Floats>(line.counts[slot]),
    weights[slot] = read<Floats>(line.weights[slot]);
    if (kStride == 2)
      counts[slot] = alternate_order(counts[slot]), weights[slot] = alternate_order(weights[slot]);
  }

  const Finish& finish = sink.finish;
  const bool is_usual = jobs->run >= kShortestStore && !finish.mask && !finish.zero_taps;
  // Dividing by a power of two is the same as multiplying by its reciprocal.
  const Floats fixed = splat(1 / finish.reciprocal);
  const Table divisors =
      finish.divisors.values ? finish.divisors : Table{reinterpret_cast<const float*>(&fixed)};
  const std::uint32_t flip = finish.flip;
  const Index run = jobs->run, target_step = jobs->target_step, dense_step = jobs->dense_step;
  const Index divisor_step = dense_step & divisors.varies;
  // The same places in the next tile are fetched meanwhile.
  const Index source_ahead = arrays.source_ahead, target_ahead = arrays.target_ahead;
  Index apart[N];
  float* targets[N];
  const float* divisor[N];
  JAXPOOL_UNROLL
  for (int v = 0; v < N; ++v) {
    apart[v] = jobs[v].source - jobs->source;
    targets[v] = sink.values + jobs[v].target;
    divisor[v] = divisors.at(jobs[v].dense);
  }

  Floats latest[N][kSide] = {};
  Index target = 0;
  const Rolls::Step* const end = rolls.steps.data() + rolls.steps.size();
  for (const Rolls::Step* step = rolls.steps.data(); step != end; ++step) {
    JAXPOOL_UNROLL
    for (int s = 0; s < kStride; ++s) {
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        JAXPOOL_UNROLL
        for (int i = 1; i < kSide; ++i) latest[v][i - 1] = latest[v][i];
        latest[v][kSide - 1] = Op::empty().value;
      }
      const Index offset = step->offsets[s];
      if (__builtin_expect(offset == kAbsent, 0)) continue;
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        const Index at = v == 0 ? offset : offset + apart[v];
        prefetch_far(slots[kSide / 2] + at, source_ahead);
        if (kStride * kVectorBytes > kLineBytes) prefetch_far(slots[0] + at + kLanes, source_ahead);
        Floats taps[kSide];
        JAXPOOL_UNROLL
        for (int slot = 0; slot < kSide; ++slot) {
          Floats& tap = taps[slot];
          tap = kStride == 1 ? read<Floats>(slots[slot] + at)
                             : load_alternate(slots[slot] + at, slot % 2);
          if constexpr (kKind == Rolls::Line::kWrapped) {
            const float* const other = wrapped[slot] + at;
            tap = select(Ints(counts[slot]), tap,
                         kStride == 1 ? read<Floats>(other) : load_alternate(other, false));
          } else if constexpr (kKind == Rolls::Line::kBorder) {
            tap = Op::only(Ints(counts[slot]), {tap}).value;
            if constexpr (kWeighs) tap *= weights[slot];
          }
        }
        latest[v][kSide - 1] = fold_in_order<Op>(taps);
      }
    }

    Floats totals[N];
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) totals[v] = fold_in_order<Op>(latest[v]);
    if (__builtin_expect(step->weights != Rolls::kAllOnce, 0)) {
      if (step->weights == Rolls::kNoResult) continue;
      JAXPOOL_UNROLL
      for (int v = 0; v < N && kWeighs; ++v) {
        Floats lines[kSide];
        JAXPOOL_UNROLL
        for (int i = 0; i < kSide; ++i) lines[i] = latest[v][i] * rolls.weights[step->weights + i];
        totals[v] = fold_in_order<Op>(lines);
      }
    }
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) {
      const Floats total = kStride == 2 ? alternate_order(totals[v]) : totals[v];
      prefetch_far(targets[v] + target, target_ahead);
      if (__builtin_expect(is_usual, 1)) {
        store_short(targets[v] + target,
                    kWeighs ? total / read<Floats>(divisor[v]) : flipped(total, flip), run);
        divisor[v] += divisor_step;
      } else {
        finish_fully(sink, jobs[v], target,
                     (step - rolls.steps.data() - (kSide - 1) / kStride) * dense_step, total);
      }
    }
    target += target_step;
  }
}

template <class Op, int kSide, int kStride>
void pool_by_rolling(const Stage& stage, const Arrays& arrays) {
  // The latest lines must fit the registers.
  constexpr int N = kSide <= 5 && !kIsRareSet ? Rolls::kJobs : 1;
  using Line = Rolls::Line;
  constexpr decltype(&roll<Op, kSide, kStride, N, Line::kInside>) kLoops[] = {
      roll<Op, kSide, kStride, N, Line::kInside>, roll<Op, kSide, kStride, N, Line::kBorder>,
      roll<Op, kSide, kStride, N, Line::kWrapped>};
  const Sink<Op> sink(arrays);
  for (std::size_t j = 0; j < stage.jobs.size(); j += N) {
    kLoops[stage.rolls.lines[stage.jobs[j].code].kind](stage.rolls, &stage.jobs[j], sink, arrays);
  }
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
