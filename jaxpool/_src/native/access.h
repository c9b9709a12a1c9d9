// Where a pass reads states, and what it does with those that it makes.
//
// A source has a `layout`, `load(offset)`, and `load_guarded(offset)` for a vector that may reach
// past the end of its array.
//
// A sink has `line(position)`: the runs from `position` on along the last axis of the grid. Its
// `store(i, element, state, count)` finishes `count` lanes of run `i`.
#pragma once

#include "reductions.h"

namespace jaxpool::JAXPOOL_ISA {

template <class Op, class T>
struct Operand {
  using State = typename Op::State;
  using Element = typename Op::Element;

  const T* data;
  const T* end;
  Layout layout;

  JAXPOOL_INLINE State load(Index offset) const {
    return {{JAXPOOL_ISA::load<Element>(data + offset)}};
  }
  JAXPOOL_INLINE State load_guarded(Index offset) const {
    return {{load_before<Element>(data + offset, end)}};
  }
};

// States between two passes, as a source and as a sink. Runs are padded to whole vectors.
template <class Op>
struct Scratch {
  using State = typename Op::State;
  using Element = typename Op::Element;

  Element* data;
  Index part_stride;
  Layout layout;

  static Scratch hold(Workspace& workspace, int use, const Shape& shape) {
    Layout layout;
    Index stride = round_up(std::max<Index>(shape.run, 1), Op::kLanes);
    for (int a = kRank - 1; a >= 0; --a) {
      layout.stride[a] = stride;
      stride *= shape.size[a];
    }
    layout.batch_stride = stride;
    const Index part_stride = stride * shape.batch;
    return {workspace.hold<Element>(use, part_stride * Op::kParts), part_stride, layout};
  }

  JAXPOOL_INLINE State load(Index offset) const {
    State state;
    JAXPOOL_UNROLL
    for (int p = 0; p < Op::kParts; ++p) {
      state.part[p] = read<Vector<Element>>(data + p * part_stride + offset);
    }
    return state;
  }
  JAXPOOL_INLINE State load_guarded(Index offset) const { return load(offset); }

  struct Runs {
    Element* data;
    Index stride;
    Index part_stride;

    JAXPOOL_INLINE void store(Index i, Index element, State state, Index) const {
      JAXPOOL_UNROLL
      for (int p = 0; p < Op::kParts; ++p) {
        write(data + p * part_stride + i * stride + element, state.part[p]);
      }
    }
  };
  JAXPOOL_INLINE Runs line(const Position& position, int axis = 2) const {
    return {data + layout.offset(position), layout.stride[axis], part_stride};
  }
};

// Stores the first part of a state as it is.
template <class T>
struct Result {
  T* data;
  Layout layout;

  struct Runs {
    T* data;
    Index stride;

    template <class V>
    JAXPOOL_INLINE void put(Index i, Index element, V value, Index count) const {
      JAXPOOL_ISA::store(data + i * stride + element, value, count);
    }
    template <class State>
    JAXPOOL_INLINE void store(Index i, Index element, State state, Index count) const {
      put(i, element, state.part[0], count);
    }
  };
  JAXPOOL_INLINE Runs line(const Position& position) const {
    return {data + layout.offset(position), layout.stride[2]};
  }
};

template <class T>
struct ValuesAndWinners {
  Result<T> values;
  void* winners;
  Type winner_type;

  struct Runs {
    typename Result<T>::Runs values;
    void* winners;
    Type winner_type;
    Index origin;

    template <class W>
    JAXPOOL_INLINE void put_winners(Index offset, Words code, Index count) const {
      const Words no_winner = splat<std::uint32_t>(std::numeric_limits<W>::max());
      const Ints winner = Ints(code < no_winner ? code : no_winner);
      JAXPOOL_ISA::store(static_cast<W*>(winners) + offset, winner, count);
    }

    JAXPOOL_INLINE void store(Index i, Index element, Argmax::State state, Index count) const {
      Floats value = state.part[0];
      if constexpr (std::is_integral_v<T>) {
        value = larger(value, splat<float>(std::numeric_limits<T>::min()));
      }
      values.put(i, element, value, count);

      const Index offset = origin + i * values.stride + element;
      const Words code = Words(state.part[1]);
      if (winner_type == Type::kUint8) {
        put_winners<std::uint8_t>(offset, code, count);
      } else if (winner_type == Type::kUint16) {
        put_winners<std::uint16_t>(offset, code, count);
      } else {
        put_winners<std::int32_t>(offset, code, count);
      }
    }
  };
  JAXPOOL_INLINE Runs line(const Position& position) const {
    return {values.line(position), winners, winner_type, values.layout.offset(position)};
  }
};

// `Counts` along one line of the grid, times a constant.
struct LineCounts {
  float others;
  const float* along;
  const float* run;

  static JAXPOOL_INLINE LineCounts of(const Counts& counts, float constant, const Position& p) {
    const float others = counts.axis[0][p.at[0]] * counts.axis[1][p.at[1]];
    return {constant * others, counts.axis[2] + p.at[2], counts.run};
  }

  JAXPOOL_INLINE Floats at(Index i, Index element) const {
    return read<Floats>(run + element) * (others * along[i]);
  }
};

// Divides sums by `fixed` times their count.
template <class T>
struct Mean {
  Result<T> result;
  Counts counts;
  float fixed;
  float reciprocal;  // Not 0 only if multiplying by it is the same as dividing.

  struct Runs {
    typename Result<T>::Runs result;
    LineCounts divisors;
    float reciprocal;

    JAXPOOL_INLINE void store(Index i, Index element, Sum<float>::State state, Index count) const {
      const Floats sum = state.part[0];
      result.put(i, element, reciprocal != 0 ? sum * reciprocal : sum / divisors.at(i, element),
                 count);
    }
  };
  JAXPOOL_INLINE Runs line(const Position& position) const {
    return {result.line(position), LineCounts::of(counts, fixed, position), reciprocal};
  }
};

// round((sum - real * zero_point) / divisor) + zero_point, with halves to even, clipped to T.
//
// A quotient that is not a tie lies at least 1 / (2 * divisor) from one, and matters only up to
// 256. So a float32 division never rounds it onto a tie if the divisor is below kFloatLimit, and a
// float64 division never does for any int32.
template <class T>
struct QuantizedMean {
  static constexpr Index kFloatLimit = 1 << 15;

  Result<T> result;
  Counts real_counts;
  Counts divisor_counts;
  Tile::ZeroPoints zero_points;
  double fixed;
  bool needs_doubles;  // The window or the fixed divisor reaches kFloatLimit.

  struct Runs {
    typename Result<T>::Runs result;
    LineCounts reals;
    LineCounts divisors;
    const float* zero_points;
    double fixed_in_doubles;  // 0 if floats will do; the divisors then include it.

    static JAXPOOL_NOINLINE Floats in_doubles(Ints sum, Floats real, Floats zero_point,
                                              Floats count, double fixed) {
      Floats rounded = {};
      for (int lane = 0; lane < kLanes; ++lane) {
        const double centred = sum[lane] - double(real[lane]) * zero_point[lane];
        rounded[lane] = float(std::nearbyint(centred / (count[lane] * fixed)));
      }
      return rounded;
    }

    JAXPOOL_INLINE void store(Index i, Index element, Sum<std::uint32_t>::State state,
                              Index count) const {
      const Ints sum = Ints(state.part[0]);
      const Floats zero_point = read<Floats>(zero_points + element);
      const Floats real = reals.at(i, element);
      const Floats divisor = divisors.at(i, element);
      Floats rounded;
      if (__builtin_expect(fixed_in_doubles != 0, 0)) {
        rounded = in_doubles(sum, real, zero_point, divisor, fixed_in_doubles);
      } else {
        constexpr float kNoFraction = 0x1.8p23f;  // Adding it rounds to an integer.
        const Floats centred = __builtin_convertvector(sum, Floats) - real * zero_point;
        rounded = (centred / divisor + kNoFraction) - kNoFraction;
      }
      using Limits = std::numeric_limits<T>;
      const Floats above = larger(rounded + zero_point, splat<float>(Limits::min()));
      result.put(i, element, smaller(above, splat<float>(Limits::max())), count);
    }
  };
  JAXPOOL_INLINE Runs line(const Position& position) const {
    return {result.line(position), LineCounts::of(real_counts, 1, position),
            LineCounts::of(divisor_counts, needs_doubles ? 1 : float(fixed), position),
            zero_points.values + position.batch * zero_points.batch_stride,
            needs_doubles ? fixed : 0};
  }
};

}  // namespace jaxpool::JAXPOOL_ISA
