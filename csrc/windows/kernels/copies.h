// The kernels that pool nothing: they convert, transpose or repeat.
#pragma once

#include "windows/kernels/access.h"

namespace jaxpool::windows::JAXPOOL_ISA {

// Stores finished floats as results of type T, and their codes, if there are any, as winners.
template <class T>
struct FloatResults {
  const Arrays arrays;

  JAXPOOL_INLINE void operator()(Index source, Index target, Index, Index lanes) const {
    Floats value = read<Floats>(static_cast<const float*>(arrays.source_values) + source);
    if constexpr (std::is_integral_v<T>) {
      // An infinity stands for a window without cells, and has no integer to be converted to.
      const Floats limit = splat<float>(UINT8_MAX);
      value = -larger(-larger(value, -limit), -limit);
    }
    store(static_cast<T*>(arrays.target_values) + target, value, lanes);
    if (!arrays.target_codes) return;
    const Words codes =
        read<Words>(static_cast<const std::uint32_t*>(arrays.source_codes) + source);
    if (arrays.winner_type == Type::kUint8) {
      store_winners(static_cast<std::uint8_t*>(arrays.target_codes) + target, codes, lanes);
    } else if (arrays.winner_type == Type::kUint16) {
      store_winners(static_cast<std::uint16_t*>(arrays.target_codes) + target, codes, lanes);
    } else {
      store_winners(static_cast<std::int32_t*>(arrays.target_codes) + target, codes, lanes);
    }
  }
};

// Stores round((sum - real_count * zero_point) / divisor) + zero_point, with halves rounded to
// even, and clipped to T.
template <class T>
struct QuantizedMeans {
  const Arrays arrays;

  static JAXPOOL_NOINLINE Floats in_float64(Ints sum, Floats real_count, Floats zero_point,
                                            Floats divisor, Index wide_divisor) {
    Floats rounded = {};
    for (int lane = 0; lane < kLanes; ++lane) {
      const double centred = sum[lane] - double(real_count[lane]) * zero_point[lane];
      const double mean = centred / (double(divisor[lane]) * double(wide_divisor));
      rounded[lane] = float(std::clamp(std::nearbyint(mean), -512.0, 512.0));
    }
    return rounded;
  }

  JAXPOOL_INLINE void operator()(Index source, Index target, Index dense, Index lanes) const {
    const Quantization& given = arrays.quantization;
    const Ints sum = read<Ints>(static_cast<const std::int32_t*>(arrays.source_values) + source);
    const Floats zero_point = read<Floats>(given.zero_points.at(dense));
    const Floats real_count = read<Floats>(given.real_counts.at(dense));
    const Floats centred = __builtin_convertvector(sum, Floats) - real_count * zero_point;
    Floats rounded;
    if (given.reciprocal != 0) {
      rounded = round_to_even(centred * given.reciprocal);
    } else if (__builtin_expect(given.wide_divisor == 0, 1)) {
      rounded = round_to_even(centred / read<Floats>(given.divisors.at(dense)));
    } else {
      const Floats divisor = read<Floats>(given.divisors.at(dense));
      rounded = in_float64(sum, real_count, zero_point, divisor, given.wide_divisor);
    }
    store(static_cast<T*>(arrays.target_values) + target, rounded + zero_point, lanes);
  }
};

template <class Convert>
void convert_runs(const Stage& stage, const Arrays& arrays) {
  const Convert convert = {arrays};
  for (Job job : stage.jobs) {
    Prefetcher prefetcher(arrays, job);
    for (; job.repeats > 0; --job.repeats) {
      prefetcher.step();
      for (Index i = 0; i < job.run; i += kLanes) {
        convert(job.source + i, job.target + i, job.dense + i, job.run - i);
      }
      job.source += job.source_step;
      job.target += job.target_step;
      job.dense += job.dense_step;
    }
  }
}

JAXPOOL_NOINLINE inline void transpose_matrix(const float* from, Index from_pitch, float* to,
                                              Index to_pitch, Index rows, Index columns,
                                              Prefetcher prefetcher) {
  for (Index row = 0; row < rows; row += kLanes) {
    const Index lanes = std::min<Index>(rows - row, kLanes);
    for (Index column = 0; column < columns; column += kLanes) {
      prefetcher.step();
      Floats square[kLanes];
      const float* next = from + row * from_pitch + column;
      JAXPOOL_UNROLL
      for (int r = 0; r < kLanes; ++r) {
        square[r] = read<Floats>(next);
        next += r + 1 < lanes ? from_pitch : 0;
      }
      transpose<float>(square);
      float* const corner = to + column * to_pitch + row;
      if (lanes == kLanes && column + kLanes <= columns) {
        JAXPOOL_UNROLL
        for (int c = 0; c < kLanes; ++c) write(corner + c * to_pitch, square[c]);
      } else {
        Floats rest[kLanes];
        JAXPOOL_UNROLL
        for (int c = 0; c < kLanes; ++c) rest[c] = square[c];
        const Index count = std::min<Index>(columns - column, kLanes);
        for (Index c = 0; c < count; ++c) store(corner + c * to_pitch, rest[c], lanes);
      }
    }
  }
}

// The rows of the source are `steps.row` apart, and those of the target `steps.tap`.
inline void transpose_states(const Stage& stage, const Arrays& arrays) {
  const void* const sources[] = {arrays.source_values, arrays.source_codes};
  void* const targets[] = {arrays.target_values, arrays.target_codes};
  for (int part = 0; part < (arrays.source_codes ? 2 : 1); ++part) {
    for (const Job& job : stage.jobs) {
      transpose_matrix(static_cast<const float*>(sources[part]) + job.source, stage.steps.row,
                       static_cast<float*>(targets[part]) + job.target, stage.steps.tap, job.rows,
                       job.run, Prefetcher(arrays, part == 0 ? job : Job{}));
    }
  }
}

inline void repeat_elements(std::uint8_t* to, const std::uint8_t* from, Index count, Index size,
                            Index copies, Index pitch) {
  for (; count > 0; --count, from += size, to += pitch * size) {
    const Words repeated = size == 1 ? Words(splat(*from)) : splat(read<std::uint32_t>(from));
    write(to, repeated);
    for (Index byte = kVectorBytes; byte < copies * size; byte += kVectorBytes)
      write(to + byte, repeated);
  }
}

}  // namespace jaxpool::windows::JAXPOOL_ISA
