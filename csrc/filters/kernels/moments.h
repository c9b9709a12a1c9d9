// Moments from sums, their gradient from lines, and the sums of whole planes.
#pragma once

#include "filters/kernels/sums.h"

namespace jaxpool::filters::JAXPOOL_ISA {

// `1 / value`, or 0 where `value` is not positive. A division in double precision would be slower.
JAXPOOL_INLINE Doubles reciprocal(Doubles value) {
  const Doubles rough = to_doubles(1.0f / to_floats(value));
  return value > 0 ? rough * (2 - value * rough) : Doubles{};
}

// One vector of windows: their number of cells, its reciprocal, and what divides the variance.
struct Shares {
  Doubles count, of_mean, of_variance;
};

JAXPOOL_INLINE Shares shares_at(const Totals& totals, Index t) {
  const Doubles count = totals.factor * read<Doubles>(totals.counts + t),
                of_mean = reciprocal(count);
  return {count, of_mean, totals.correction == 0 ? of_mean : reciprocal(count - totals.correction)};
}

inline void moments(const Totals& given, const double* squares, float* mean, float* variance) {
  const Totals totals = given;
  for (Index t = 0; t < totals.length; t += kDoubleLanes) {
    const Shares shares = shares_at(totals, t);
    const Doubles sum = read<Doubles>(totals.sums + t), square = read<Doubles>(squares + t);
    // About a float32 near the mean, the products below are exact in windows of up to 32 cells.
    const Doubles centre = to_doubles(to_floats(sum * shares.of_mean));
    const Doubles excess = sum - shares.count * centre, shift = excess * shares.of_mean;
    Doubles spread = (square - centre * sum) - (centre + shift) * excess;
    // In larger ones, no more than this is left of equal cells, whose variance should be 0.
    const Doubles noise = shares.count > 32 ? square * 0x1p-51 : Doubles{};
    spread = spread <= noise ? Doubles{} : spread * shares.of_variance;
    store_lanes(mean + t, to_floats(shift == shift ? centre + shift : centre), totals.length - t);
    store_lanes(variance + t, to_floats(shares.of_variance > 0 ? spread : Doubles{}),
                totals.length - t);
  }
}

JAXPOOL_INLINE Doubles load_cotangents(const float* from, Index count) {
  if (__builtin_expect(count >= kDoubleLanes, 1)) return load_as<double>(from);
  Doubles value = {};
  for (Index lane = 0; lane < count; ++lane) value[lane] = from[lane];
  return value;
}

struct Lines {
  Doubles slope, offset;

  // A cotangent of 0 adds nothing, even if the window holds a NaN.
  static JAXPOOL_INLINE Lines of_windows(Doubles sum, Shares shares, Doubles of_mean,
                                         Doubles of_variance) {
    const Doubles slope = 2 * shares.of_variance * of_variance;
    const Doubles mean = slope == 0 ? Doubles{} : sum * shares.of_mean;
    return {slope, shares.of_mean * of_mean - slope * mean};
  }

  JAXPOOL_INLINE HalfFloats at(const float* x) const {
    return to_floats(slope * (slope == 0 ? Doubles{} : load_as<double>(x)) + offset);
  }
};

inline void moment_lines(const Totals& given, const float* of_mean, const float* of_variance,
                         double* slope, double* offset) {
  const Totals totals = given;
  for (Index t = 0; t < totals.length; t += kDoubleLanes) {
    const Shares shares = shares_at(totals, t);
    const Doubles cotangent = load_cotangents(of_variance + t, totals.length - t);
    const Lines lines = Lines::of_windows(read<Doubles>(totals.sums + t), shares,
                                          load_cotangents(of_mean + t, totals.length - t),
                                          shares.of_variance > 0 ? cotangent : Doubles{});
    write(slope + t, lines.slope);
    write(offset + t, lines.offset);
  }
}

inline void apply_lines(const float* x, Index rows, Index width, const double* slope,
                        const double* offset, float* gradient) {
  for (Index row = 0; row < rows; ++row, x += width, gradient += width) {
    for (Index t = 0; t < width; t += kDoubleLanes) {
      write(gradient + t, Lines{read<Doubles>(slope + t), read<Doubles>(offset + t)}.at(x + t));
    }
  }
}

// Loads a byte for each lane of `Doubles`.
JAXPOOL_INLINE Vector<std::int64_t> load_bytes(const std::uint8_t* from) {
#if defined(JAXPOOL_AVX512)
  return Vector<std::int64_t>(_mm512_cvtepu8_epi64(_mm_cvtsi64_si128(read<std::int64_t>(from))));
#elif defined(JAXPOOL_AVX2)
  return Vector<std::int64_t>(_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(read<std::int32_t>(from))));
#else
  return Vector<std::int64_t>{from[0], from[1]};
#endif
}

template <bool kMasked>
void add_columns_of(const float* x, const std::uint8_t* kept, Index rows, Index width,
                    const Columns to) {
  // The processor reads ahead along only so many rows at once.
  const Index block = width > kColumns ? 8 : 256;
  for (Index first = 0; first < rows; first += block) {
    const Index end = std::min(first + block, rows) * width;
    for (Index t = 0; t < width; t += kDoubleLanes) {
      const Doubles pivot = read<Doubles>(to.pivots + t);
      Doubles sum = {}, square = {}, count = {};
      for (Index at = first * width + t; at < end; at += width) {
        prefetch(x + at, 4 * block * width, 1);
        Doubles difference = load_as<double>(x + at) - pivot;
        if constexpr (kMasked) {
          const auto is_masked = load_bytes(kept + at) == 0;
          difference = is_masked ? Doubles{} : difference;
          count += is_masked ? Doubles{} : splat(1.0);
        }
        sum += difference, square += difference * difference;
      }
      write(to.sums + t, read<Doubles>(to.sums + t) + sum);
      write(to.squares + t, read<Doubles>(to.squares + t) + square);
      if constexpr (kMasked) write(to.counts + t, read<Doubles>(to.counts + t) + count);
    }
  }
}

inline void add_columns(const float* x, const std::uint8_t* kept, Index rows, Index width,
                        const Columns& to) {
  (kept ? add_columns_of<true> : add_columns_of<false>)(x, kept, rows, width, to);
}

inline void keep(const std::uint8_t* kept, Index count, float* x) {
  Index t = 0;
  for (; t + kLanes <= count; t += kLanes)
    write(x + t, select_by_bytes(kept + t, read<Floats>(x + t), Floats{}));
  for (; t < count; ++t) x[t] = kept[t] ? x[t] : 0;
}

}  // namespace jaxpool::filters::JAXPOOL_ISA
