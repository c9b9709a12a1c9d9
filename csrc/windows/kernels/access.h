// Where a kernel reads its taps (a *source*), and where it stores the states that it makes (a
// *sink*).
#pragma once

#include "windows/kernels/reductions.h"

namespace jaxpool::windows::JAXPOOL_ISA {

// The states of N vectors.
template <class Op, int N>
struct Block {
  typename Op::State states[N];

  static JAXPOOL_INLINE Block all(typename Op::State state) {
    Block block;
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) block.states[v] = state;
    return block;
  }

  static JAXPOOL_INLINE Block empty() { return all(Op::empty()); }

  JAXPOOL_INLINE void begin(const Block& taps, TapCode code) {
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) states[v] = Op::first(taps.states[v], code);
  }

  JAXPOOL_INLINE void add(const Block& a, TapCode a_code, const Block& b, TapCode b_code) {
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v)
      states[v] = add_two<Op>(states[v], a.states[v], a_code, b.states[v], b_code);
  }

  JAXPOOL_INLINE void add(const Block& taps, TapCode code) {
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) states[v] = Op::add(states[v], taps.states[v], code);
  }
};

// Where the N vectors of a block lie, from its start. They follow each other, but the last may
// overlap the one before, so as to end with its run.
template <class Op, int N>
struct Places {
  Index last;
  Index lanes;  // How many are stored. Only a run that is shorter than a vector has fewer than all.

  JAXPOOL_INLINE Index operator[](int v) const { return v == N - 1 ? last : v * kLanesIn<Op>; }
};

// Which numbers of vectors a kernel has loops for, as a sum of 1, 2 and kBlock. Each loop takes
// long to compile, so only the usual sources have all three.
constexpr int kEveryWidth = 1 + 2 + kBlock;

// A kernel that calls `Body::strip(job, start, places)` until each strip of a stage is covered.
// `start` counts from the start of the job's run.
template <class Op, class Body, int kLoops>
void for_each_strip(const Stage& stage, const Arrays& arrays) {
  constexpr Index kAll = kLanesIn<Op>;
  const Body body(stage, arrays);
  for (const Job& job : stage.jobs) {
    if constexpr (kLoops & kBlock) {
      if (job.run > 2 * kAll) {
        body.strip(job, 0, Places<Op, kBlock>{job.run - kAll, kAll});
        continue;
      }
    }
    const Index lanes = std::min(job.run, kAll);
    if constexpr (kLoops & 2) {
      if (job.run > kAll || !(kLoops & 1)) {
        for (Index start = 0; start < job.run; start += 2 * kAll) {
          body.strip(
              job, start,
              Places<Op, 2>{std::min(job.run - start - lanes, kAll), kLoops & 1 ? kAll : lanes});
        }
        continue;
      }
    }
    if constexpr (kLoops & 1) {
      for (Index start = 0; start < job.run; start += kAll) {
        body.strip(job, std::min(start, job.run - lanes), Places<Op, 1>{0, lanes});
      }
    }
  }
}

// Carries out a job's `Prefetch`, into the second-level cache.
class Prefetcher {
 public:
  // Of the parts of a strip, only the one at the start prefetches.
  JAXPOOL_INLINE Prefetcher(const Arrays& arrays, const Job& job, Index start = 0)
      : next_(arrays.next_tile[job.prefetch.stream] + job.prefetch.offset),
        bytes_(start == 0 ? job.prefetch.lines * kLineBytes : 0) {}

  JAXPOOL_INLINE void step() {
    const std::uintptr_t end = next_ + bytes_;
    for (; next_ + kBlock * kLineBytes <= end; next_ += kBlock * kLineBytes) {
      JAXPOOL_UNROLL
      for (int line = 0; line < kBlock; ++line)
        prefetch_far(nullptr, Index(next_) + line * kLineBytes);
    }
    for (; next_ != end; next_ += kLineBytes) prefetch_far(nullptr, Index(next_));
  }

 private:
  std::uintptr_t next_;
  std::uintptr_t bytes_;
};

template <class V>
JAXPOOL_INLINE V flipped(V value, std::uint32_t flip) {
  if constexpr (sizeof(value[0]) == 1) {
    return value ^ std::uint8_t(flip);
  } else {
    return V(Words(value) ^ flip);
  }
}

// Loads neighbouring elements. shuffled.h has other ways to fill a vector.
struct Neighbours {
  template <class E>
  JAXPOOL_INLINE Vector<E> operator()(const E* from) const {
    return read<Vector<E>>(from);
  }
};

// The source for Input::kStates, and without kWithCodes for Input::kValues.
template <class Op, bool kWithCodes>
struct Stored {
  static constexpr bool kIsPlain = true;  // Whether it only loads.
  static constexpr int kWidths = kEveryWidth;
  const typename Op::Element* values;
  const std::uint32_t* codes;

  JAXPOOL_INLINE explicit Stored(const Arrays& arrays)
      : values(static_cast<const typename Op::Element*>(arrays.source_values)),
        codes(static_cast<const std::uint32_t*>(arrays.source_codes)) {}

  // The same source, with offsets that count from `origin`.
  JAXPOOL_INLINE Stored from(Index origin) const {
    Stored moved = *this;
    moved.values += origin;
    if constexpr (kWithCodes) moved.codes += origin;
    return moved;
  }

  template <class Load = Neighbours>
  JAXPOOL_INLINE typename Op::State state(Index offset, Load load = {}) const {
    if constexpr (kWithCodes) {
      return {load(values + offset), load(codes + offset)};
    } else if constexpr (kReadsCodes<Op>) {
      return {load(values + offset), Words{}};
    } else {
      return {load(values + offset)};
    }
  }

  template <int N>
  JAXPOOL_INLINE Block<Op, N> block(Index offset, Places<Op, N> places) const {
    Block<Op, N> block;
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) block.states[v] = state(offset + places[v]);
    return block;
  }
};

// The upper 64 bits of a product.
JAXPOOL_INLINE std::uint64_t high_product(std::uint64_t a, std::uint64_t b) {
  return std::uint64_t(__extension__(unsigned __int128)(a) * b >> 64);
}

// The source for Input::kOperand, whose elements are of type T.
template <class Op, class T>
struct Operand {
  static constexpr bool kIsPlain = false;
  // Integers are seldom compared as floats or wider than a byte, and float16 is seldom trained.
  static constexpr bool kIsRare = std::is_integral_v<T>
                                      ? std::is_same_v<typename Op::Element, float> || sizeof(T) > 1
                                      : kReadsCodes<Op>&& std::is_same_v<T, Float16>;
  static constexpr bool kIsRouted = kReadsCodes<Op> && !Op::kSelects && std::is_same_v<T, float>;
  static constexpr int kWidths = kIsRare ? 2 : kIsRouted ? kEveryWidth : 1 + kBlock;
  const T* values;
  const std::uint8_t* winners;
  const std::uint8_t* mask;
  std::uint64_t pixels_per_element;
  std::uint32_t flip;

  JAXPOOL_INLINE explicit Operand(const Arrays& arrays)
      : values(static_cast<const T*>(arrays.source_values)),
        winners(static_cast<const std::uint8_t*>(arrays.source_codes)),
        mask(arrays.source_mask),
        pixels_per_element(arrays.pixels_per_element),
        flip(arrays.source_flip) {}

  template <int N>
  JAXPOOL_INLINE Block<Op, N> block(Index offset, Places<Op, N> places) const {
    constexpr bool kFollowsWinners = kReadsCodes<Op> && Op::kCodes != Codes::kFound;
    const bool masks_pixels = !kFollowsWinners && pixels_per_element != 0;
    if (masks_pixels && !mask[high_product(offset, pixels_per_element)])
      return Block<Op, N>::empty();
    Block<Op, N> block;
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) {
      typename Op::State& state = block.states[v];
      state.value = load<typename Op::Element>(values + offset + places[v]);
      if constexpr (Op::kSelects) state.value = flipped(state.value, flip);
      if constexpr (kReadsCodes<Op>) {
        state.code = kFollowsWinners ? Words(widen(winners + offset + places[v])) : Words{};
      }
    }
    if (kFollowsWinners || masks_pixels || !mask) return block;
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) {
      typename Op::State& state = block.states[v];
      const std::uint8_t* kept = mask + offset + places[v];
      state.value = select_by_bytes(kept, state.value, Op::empty().value);
      if constexpr (kReadsCodes<Op>) state.code = select_by_bytes(kept, Words{}, Op::empty().code);
    }
    return block;
  }
};

// Stores codes as winners of type W, whose largest value stands for none.
template <class W>
JAXPOOL_INLINE void store_winners(W* to, Words codes, Index lanes) {
  const Words none = splat<std::uint32_t>(std::numeric_limits<W>::max());
  store(to, Ints(codes < none ? codes : none), lanes);
}

// Finishes states as `Finish` says, and stores them.
template <class Op>
struct Sink {
  using Element = typename Op::Element;
  using State = typename Op::State;

  Element* values;
  void* codes;
  Finish finish;
  bool finishes;

  JAXPOOL_INLINE explicit Sink(const Arrays& arrays)
      : values(static_cast<Element*>(arrays.target_values)),
        codes(arrays.target_codes),
        finish(arrays.finish),
        finishes(!arrays.finish.does_nothing()) {}

  // Lets a zero of the padding compete, in the lanes where `tap` is its number and not -1.
  JAXPOOL_INLINE void add_zero(State& state, Floats tap) const {
    Ints wins = state.value < 0;
    if constexpr (Op::kCodes == Codes::kFound) {
      const Ints code = __builtin_convertvector(tap, Ints);
      wins = (wins | ((state.value == 0) & (code < Ints(state.code)))) & (tap >= 0);
      state.code = Words(select(wins, Floats(code), Floats(state.code)));
    } else {
      wins &= tap >= 0;
    }
    state.value = select(wins, flipped(Floats{}, finish.flip), state.value);
  }

  // The tables are read at `dense + places[v]` for vector `v`.
  template <int N, class Where>
  JAXPOOL_INLINE void finish_all(Block<Op, N>& block, Index dense, const Where& places) const {
    constexpr bool kDivides = std::is_same_v<Op, Sum<float>>;
    if (!(kDivides || Op::kSelects) || !finishes) return;
    State* const states = block.states;
    if constexpr (kDivides) {
      Floats sums[N];
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) sums[v] = states[v].value;
      if (!finish.divisors.values) {
        JAXPOOL_UNROLL
        for (int v = 0; v < N; ++v) sums[v] *= finish.reciprocal;
      } else if (finish.reciprocal_rest == 0 ||
                 !divide_by_multiplying(sums, finish.reciprocal, finish.reciprocal_rest)) {
        JAXPOOL_UNROLL
        for (int v = 0; v < N; ++v) sums[v] /= read<Floats>(finish.divisors.at(dense + places[v]));
      }
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) states[v].value = sums[v];
    }
    if constexpr (Op::kSelects && std::is_same_v<Element, float>) {
      if (finish.zero_taps) {
        JAXPOOL_UNROLL
        for (int v = 0; v < N; ++v)
          add_zero(states[v], read<Floats>(finish.zero_taps + dense + places[v]));
      }
    }
    if constexpr (Op::kSelects) {
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) states[v].value = flipped(states[v].value, finish.flip);
    }
    if constexpr (Op::kCodes == Codes::kFound) {
      if (!finish.zero_without_winner) return;
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        states[v].value = or_zero(Ints(states[v].code) >= 0, states[v].value);
      }
    } else if (finish.mask) {
      JAXPOOL_UNROLL
      for (int v = 0; v < N; ++v) {
        const std::uint8_t* kept = finish.mask + dense + places[v];
        states[v].value = select_by_bytes(kept, states[v].value, Vector<Element>{});
      }
    }
  }

  JAXPOOL_INLINE void put(Index offset, State state, Index lanes) const {
    store(values + offset, state.value, lanes);
    if constexpr (kStoresCodes<Op>) {
      if (Op::kCodes == Codes::kFound && finish.byte_winners) {
        store_winners(static_cast<std::uint8_t*>(codes) + offset, state.code, lanes);
      } else {
        store(static_cast<std::uint32_t*>(codes) + offset, state.code, lanes);
      }
    }
  }

  template <int N>
  JAXPOOL_INLINE void put(Index offset, const Block<Op, N>& block, Places<Op, N> places) const {
    JAXPOOL_UNROLL
    for (int v = 0; v < N; ++v) put(offset + places[v], block.states[v], places.lanes);
  }
};

}  // namespace jaxpool::windows::JAXPOOL_ISA
