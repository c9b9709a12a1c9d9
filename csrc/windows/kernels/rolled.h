// Method::kRolled: pools small square windows in one pass, by following `Rolls`.
//
// Its loops are so short that every branch shows. So each kind of line has a loop of its own, and
// none of them reads a mask.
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

// Takes N jobs through all steps. At stride 2 there is one channel, and the lanes stay in the order
// of `load_alternate` until they are stored.
template <class Op, int kSide, int kStride, int N, Rolls::Line::Kind kKind>
JAXPOOL_NOINLINE void roll(const Rolls& rolls, const Job* jobs, const Arrays& arrays) {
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

  const Finish& finish = arrays.finish;
  // Dividing by a power of two is the same as multiplying by its reciprocal.
  const Floats fixed = splat(1 / finish.reciprocal);
  const Table divisors =
      finish.divisors.values ? finish.divisors : Table{reinterpret_cast<const float*>(&fixed)};
  const std::uint32_t flip = finish.flip;
  const Index run = jobs->run, target_step = jobs->target_step, dense_step = jobs->dense_step;
  const Index divisor_step = dense_step & divisors.varies;
  const auto outside = [&](bool is_zero) JAXPOOL_LAMBDA {
    return is_zero && !kWeighs ? flipped(Floats{}, arrays.source_flip) : Op::empty().value;
  };
  const Floats outside_steps = outside(rolls.steps_meet_zeros),
               outside_lines = outside(rolls.lines_meet_zeros);
  // The same places in the next tile are fetched meanwhile.
  const Index source_ahead = arrays.source_ahead, target_ahead = arrays.target_ahead;
  Index apart[N];
  float* targets[N];
  const float* divisor[N];
  JAXPOOL_UNROLL
  for (int v = 0; v < N; ++v) {
    apart[v] = jobs[v].source - jobs->source;
    targets[v] = static_cast<float*>(arrays.target_values) + jobs[v].target;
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
        latest[v][kSide - 1] = outside_steps;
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
            const Ints counted = Ints(counts[slot]);
            tap = kWeighs ? or_zero(counted, tap) * weights[slot]
                          : select(counted, tap, outside_lines);
          }
        }
        latest[v][kSide - 1] = fold_in_order<Op>(taps);
      }
    }

    if (__builtin_expect(step->weights == Rolls::kNoResult, 0)) continue;
    Floats totals[N];
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) {
      Floats lines[kSide];
      const bool has_weights = kWeighs && step->weights != Rolls::kAllOnce;
      JAXPOOL_UNROLL
      for (int i = 0; i < kSide; ++i) lines[i] = latest[v][i];
      if (__builtin_expect(has_weights, 0)) {
        JAXPOOL_UNROLL
        for (int i = 0; i < kSide; ++i) lines[i] *= rolls.weights[step->weights + i];
      }
      totals[v] = fold_in_order<Op>(lines);
    }
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) {
      const Floats total = kStride == 2 ? alternate_order(totals[v]) : totals[v];
      prefetch_far(targets[v] + target, target_ahead);
      store(targets[v] + target, kWeighs ? total / read<Floats>(divisor[v]) : flipped(total, flip),
            kLanes > Rolls::kShortestRun ? run : kLanes);
      divisor[v] += divisor_step;
    }
    target += target_step;
  }
}

template <class Op, int kSide, int kStride>
void pool_by_rolling(const Stage& stage, const Arrays& arrays) {
  // The latest lines must fit the registers.
  constexpr int N =
      (kSide <= 5 || kVectorBytes == kWidestVectorBytes) && !kIsRareSet ? Rolls::kJobs : 1;
  using Line = Rolls::Line;
  constexpr decltype(&roll<Op, kSide, kStride, N, Line::kInside>) kLoops[] = {
      roll<Op, kSide, kStride, N, Line::kInside>, roll<Op, kSide, kStride, N, Line::kBorder>,
      roll<Op, kSide, kStride, N, Line::kWrapped>};
  for (std::size_t j = 0; j < stage.jobs.size(); j += N) {
    kLoops[stage.rolls.lines[stage.jobs[j].code].kind](stage.rolls, &stage.jobs[j], arrays);
  }
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
