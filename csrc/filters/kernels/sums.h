// Sums along one axis, and their transposes.
#pragma once

#include "simd/lanes.h"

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
        if constexpr (kSkip == 2) term = shuffle<EvenLanes>(term, load_as<E>(at + kLanesOf<E>));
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

// N vectors of one cell's row. `from` is the row of its first window.
template <int N, class E>
JAXPOOL_INLINE void spread_block(const Spread& job, Taps taps, const E* from, E* to) {
  Vector<E> totals[N] = {};
  for (Index j = 0; j < taps.count; ++j, from += job.step * job.inner) {
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) {
      Vector<E> term = read<Vector<E>>(from + v * kLanesOf<E>);
      if constexpr (std::is_same_v<E, float>) term *= job.weights[taps.skipped + j * job.tap_step];
      totals[v] += term;
    }
  }
  JAXPOOL_UNROLL
  for (int v = 0; v < N; ++v) write(to + v * kLanesOf<E>, totals[v]);
}

template <class E>
void spread_rows(const Spread& given, const E* from, E* to) {
  constexpr Index kAll = kLanesOf<E>;
  const Spread job = given;
  for (Index block = 0; block < job.outer; ++block, from += job.windows * job.inner) {
    for (Index cell = 0; cell < job.cells; ++cell, to += job.inner) {
      const Taps taps = job.taps[cell];
      const E* const first = from + taps.first * job.inner;
      Index t = 0;
      for (; t + 4 * kAll <= job.inner; t += 4 * kAll)
        spread_block<4>(job, taps, first + t, to + t);
      for (; t < job.inner; t += kAll) {
        const Index start = std::min(t, job.inner - kAll);
        spread_block<1>(job, taps, first + start, to + start);
      }
    }
  }
}

}  // namespace jaxpool::filters::JAXPOOL_ISA
