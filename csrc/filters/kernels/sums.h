// Weighted sums along an axis, and moments from sums.
#pragma once

#include "simd/vectors.h"

namespace jaxpool::filters::JAXPOOL_ISA {

using Doubles = Vector<double>;
constexpr int kDoubleLanes = kLanesOf<double>;
using HalfFloats = Vector<float, kDoubleLanes>;

// Compilers convert between these in two halves unless they are given the instruction.
JAXPOOL_INLINE Doubles to_doubles(HalfFloats value) {
#if defined(JAXPOOL_AVX512)
  return _mm512_cvtps_pd(value);
#elif defined(JAXPOOL_AVX2)
  return _mm256_cvtps_pd(value);
#else
  return __builtin_convertvector(value, Doubles);
#endif
}

JAXPOOL_INLINE HalfFloats to_floats(Doubles value) {
  return __builtin_convertvector(value, HalfFloats);
}

template <class E, class T>
JAXPOOL_INLINE Vector<E> load_as(const T* from) {
  if constexpr (std::is_same_v<E, T>) {
    return read<Vector<E>>(from);
  } else {
    return to_doubles(read<HalfFloats>(from));
  }
}

// Stores a vector, or as many of its lanes as there is room for.
template <class T, class V>
JAXPOOL_INLINE void store_lanes(T* to, V value, Index room) {
  if (__builtin_expect(room >= Index(sizeof(V) / sizeof(T)), 1)) return write(to, value);
  for (Index lane = 0; lane < room; ++lane) to[lane] = value[lane];
}

struct Evens {
  static constexpr int from(int lane) { return 2 * lane; }
};

// kTaps is the number of taps, or 0 if that is not known. Rows are made in order, so a vector may
// spill into the next row, and `to` may be `from` if there is one row and `skip` is 1.
template <int kTaps, int kSkip, bool kSquare, class T, class E>
void sum_rows(const Sums sums, const T* from, E* to) {
  const Index taps = kTaps ? kTaps : sums.taps;
  const E* const end = to + sums.rows * sums.length;
  for (Index row = 0; row < sums.rows; ++row, from += sums.row_step, to += sums.length) {
    for (Index t = 0; t < sums.length; t += kLanesOf<E>) {
      Vector<E> total = {};
#pragma GCC unroll 4
      for (Index tap = 0; tap < taps; ++tap) {
        const T* at = from + t * kSkip + tap * sums.step;
        Vector<E> term = load_as<E>(at);
        if constexpr (kSkip == 2) term = shuffle<Evens>(term, load_as<E>(at + kLanesOf<E>));
        if constexpr (kSquare) term *= term;
        if constexpr (std::is_same_v<E, float>) term *= sums.weights[tap];
        total = kTaps && tap == 0 ? term : total + term;
      }
      if (sums.adds) total += read<Vector<E>>(to + t);
      store_lanes(to + t, total, end - (to + t));
    }
  }
}

template <bool kSquare, class T, class E>
void sum_rows_of_any(const Sums& sums, const T* from, E* to) {
  if (sums.skip == 2) {
    return sums.taps == 3 ? sum_rows<3, 2, kSquare>(sums, from, to)
                          : sum_rows<0, 2, kSquare>(sums, from, to);
  }
  if (sums.taps == 3) return sum_rows<3, 1, kSquare>(sums, from, to);
  if (sums.taps == 4) return sum_rows<4, 1, kSquare>(sums, from, to);
  sum_rows<0, 1, kSquare>(sums, from, to);
}

// Cuts the axis into blocks of one window's length. A window is then the end of one block and the
// start of the next, and those partial sums take one addition each.
template <bool kSquare, class T>
void slide(const Slide& given, const T* from, double* to) {
  const auto [outer, out, kernel, inner] = given;
  for (Index block = 0; block < outer; ++block) {
    for (Index first = 0; first < out; first += kernel) {
      const Index windows = std::min(kernel, out - first);
      for (Index column = 0; column < inner; column += kDoubleLanes) {
        const Index t = std::min(column, inner - kDoubleLanes);
        const T* cells = from + (block * (out + kernel - 1) + first) * inner + t;
        double* sums = to + (block * out + first) * inner + t;
        Doubles end = {}, start = {};
        for (Index i = kernel - 1; i >= 0; --i) {
          const Doubles cell = load_as<double>(cells + i * inner);
          end += kSquare ? cell * cell : cell;
          if (i < windows) write(sums + i * inner, end);
        }
        for (Index i = 1; i < windows; ++i) {
          const Doubles cell = load_as<double>(cells + (kernel + i - 1) * inner);
          start += kSquare ? cell * cell : cell;
          write(sums + i * inner, read<Doubles>(sums + i * inner) + start);
        }
      }
    }
  }
}

// `1 / value`, or 0 where `value` is not positive. A division in double precision would be slower.
JAXPOOL_INLINE Doubles reciprocal(Doubles value) {
  const Doubles rough = to_doubles(1.0f / to_floats(value));
  return value > 0 ? rough * (2 - value * rough) : Doubles{};
}

// One vector of windows: their number of cells, its reciprocal, and what divides the variance.
struct Shares {
  Doubles count, of_mean, of_variance;

  JAXPOOL_INLINE Shares(const Totals& totals, Index t)
      : count(totals.factor * read<Doubles>(totals.counts + t)),
        of_mean(reciprocal(count)),
        of_variance(totals.correction == 0 ? of_mean : reciprocal(count - totals.correction)) {}
};

inline void moments(const Totals& given, const double* squares, float* mean, float* variance) {
  const Totals totals = given;
  for (Index t = 0; t < totals.length; t += kDoubleLanes) {
    const Shares shares(totals, t);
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

inline void moment_lines(const Totals& given, const float* of_mean, const float* of_variance,
                         double* slope, double* offset) {
  const Totals totals = given;
  for (Index t = 0; t < totals.length; t += kDoubleLanes) {
    const Shares shares(totals, t);
    const Doubles mean = read<Doubles>(totals.sums + t) * shares.of_mean;
    const Doubles a = 2 * shares.of_variance * load_cotangents(of_variance + t, totals.length - t);
    const Doubles b = shares.of_mean * load_cotangents(of_mean + t, totals.length - t);
    write(slope + t, a);
    write(offset + t, a == 0 ? b : b - a * mean);
  }
}

inline void apply_lines(const float* x, Index rows, Index width, const double* slope,
                        const double* offset, float* gradient) {
  for (Index row = 0; row < rows; ++row, x += width, gradient += width) {
    for (Index t = 0; t < width; t += kDoubleLanes) {
      const Doubles a = read<Doubles>(slope + t), b = read<Doubles>(offset + t);
      write(gradient + t, to_floats(a == 0 ? b : a * load_as<double>(x + t) + b));
    }
  }
}

inline void add_columns(const float* x, Index rows, Index width, const double* pivots, double* sums,
                        double* squares) {
  // The processor reads ahead along only so many rows at once.
  const Index block = width > kColumns ? 8 : 256;
  for (Index first = 0; first < rows; first += block, x += block * width) {
    const Index count = std::min(block, rows - first);
    for (Index t = 0; t < width; t += kDoubleLanes) {
      const Doubles pivot = read<Doubles>(pivots + t);
      Doubles sum = {}, square = {};
      for (Index row = 0; row < count; ++row) {
        prefetch(x + row * width + t, 4 * block * width, 1);
        const Doubles difference = load_as<double>(x + row * width + t) - pivot;
        sum += difference, square += difference * difference;
      }
      write(sums + t, read<Doubles>(sums + t) + sum);
      write(squares + t, read<Doubles>(squares + t) + square);
    }
  }
}

}  // namespace jaxpool::filters::JAXPOOL_ISA
