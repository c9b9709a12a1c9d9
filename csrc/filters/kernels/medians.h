// Medians, with one window in each lane.
#pragma once

#include "simd/vectors.h"

namespace jaxpool::filters::JAXPOOL_ISA {

// Makes every other absent tap the largest key, so that the median of the rest is in the middle.
JAXPOOL_INLINE void balance(Ints* keys, Index count) {
  Ints goes_up = splat<std::int32_t>(count % 2 ? 0 : -1);
  for (Index tap = 0; tap < count; ++tap) {
    const Ints absent = keys[tap] == kAbsentKey;
    keys[tap] ^= absent & goes_up;
    goes_up ^= absent;
  }
}

// The largest key that at most `rank` of the keys lie below, found one bit at a time.
JAXPOOL_INLINE Ints by_counting(const Ints* keys, Index count, std::int32_t rank) {
  Ints found = splat(kAbsentKey);
  for (int bit = 31; bit >= 0; --bit) {
    const Ints candidate = found ^ std::int32_t(1u << bit);
    Ints below = {};
#pragma GCC unroll 4
    for (Index tap = 0; tap < count; ++tap) below -= keys[tap] < candidate;
    found = below <= rank ? candidate : found;
  }
  return found;
}

inline void medians(const Medians& job) {
  const Index count = Index(job.taps.size()), rank = (count - 1) / 2;
  const Index* const offsets = job.taps.data();
  Ints* const taps = reinterpret_cast<Ints*>(job.work);
  Ints* const sorted = taps + count;
  for (Index first = 0; first < job.count; first += kLanes) {
    const Index* starts = job.starts + first;
    if (first + kLanes <= job.count && starts[kLanes - 1] - starts[0] == kLanes - 1) {
      const std::int32_t* from = job.keys + starts[0];
      for (Index tap = 0; tap < count; ++tap) taps[tap] = read<Ints>(from + offsets[tap]);
    } else {
      for (int lane = 0; lane < kLanes; ++lane) {
        const std::int32_t* from = job.keys + starts[lane];
        for (Index tap = 0; tap < count; ++tap) job.work[tap * kLanes + lane] = from[offsets[tap]];
      }
    }
    Ints largest = taps[0];
    for (Index tap = 0; tap < count; ++tap) largest = larger(largest, sorted[tap] = taps[tap]);
    if (job.any_absent) balance(sorted, count);
    for (const Comparison comparison : job.comparisons) {
      const Ints a = sorted[comparison.low], b = sorted[comparison.high];
      sorted[comparison.low] = a < b ? a : b;
      sorted[comparison.high] = larger(a, b);
    }
    const Ints middle =
        job.comparisons.empty() ? by_counting(sorted, count, std::int32_t(rank)) : sorted[rank];
    const Ints is_nan = largest == kNanKey, median = is_nan ? largest : middle;
    write(job.medians + first, median);
    if (!job.winners) continue;
    Ints winner = splat<std::int32_t>(-1);
    for (Index tap = 0; tap < count; ++tap) {
      const Ints wins = (taps[tap] == median) & (is_nan | (winner >> 31));
      winner = wins ? splat(std::int32_t(tap)) : winner;
    }
    write(job.winners + first, winner | (median == kAbsentKey));
  }
}

}  // namespace jaxpool::filters::JAXPOOL_ISA
