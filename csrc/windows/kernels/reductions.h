// What is computed over a window, for one vector of windows at a time. Each reduction has
//
//   empty()                the state of a window with no taps,
//   start()                a state to add the first tap to, which leaves it exactly as it is,
//   first(tap, code)       the result of that,
//   add(total, tap, code)  `total` and then one more tap, whose number within the window is `code`,
//   only(mask, tap)        a tap that changes nothing in the lanes where `mask` is false.
//
// A tap may itself be the state of an earlier pass, so a window can be pooled one axis at a time.
#pragma once

#include "simd/lanes.h"

namespace jaxpool::windows::JAXPOOL_ISA {

template <class E>
struct Value {
  Vector<E> value;
};

struct ValueAndCode {
  Floats value;
  Words code;
};

// The number of a tap. Along an outer axis, one tap stands for `width` neighbouring numbers.
struct TapCode {
  Words first;
  Words width;

  // For a tap that has no number, or whose state has it already.
  static JAXPOOL_INLINE TapCode none() { return {Words{}, Words{}}; }
};

// A reduction says for itself which codes it has. Nothing is concluded from the size of its state.
enum class Codes {
  kNone,
  kFound,     // It finds winners.
  kFollowed,  // It follows given winners, and its result has no code.
  kHandedOn,  // It follows given winners, and hands what is left of each to the next pass.
};

// Integers are summed as uint32, which wraps around to the right int32.
template <class E>
struct Sum {
  using Element = E;
  using State = Value<E>;
  static constexpr Codes kCodes = Codes::kNone;
  static constexpr bool kSelects = false;

  static JAXPOOL_INLINE State empty() { return {Vector<E>{}}; }
  static JAXPOOL_INLINE State start() { return {-Vector<E>{}}; }
  static JAXPOOL_INLINE State first(State tap, TapCode) { return tap; }
  static JAXPOOL_INLINE State add(State total, State tap, TapCode) {
    return {total.value + tap.value};
  }
  static JAXPOOL_INLINE State only(Ints mask, State tap) { return {or_zero(mask, tap.value)}; }
};

template <class E>
struct Max {
  using Element = E;
  using State = Value<E>;
  static constexpr Codes kCodes = Codes::kNone;
  static constexpr bool kSelects = true;

  static JAXPOOL_INLINE State empty() {
    using Limits = std::numeric_limits<E>;
    return {splat<E>(Limits::has_infinity ? -Limits::infinity() : Limits::min())};
  }
  static JAXPOOL_INLINE State start() { return empty(); }
  static JAXPOOL_INLINE State first(State tap, TapCode) { return tap; }
  static JAXPOOL_INLINE State add(State total, State tap, TapCode) {
    if constexpr (std::is_floating_point_v<E>) {
      return {larger_or_nan(total.value, tap.value)};
    } else {
      return {larger(tap.value, total.value)};
    }
  }
  template <class Mask>
  static JAXPOOL_INLINE State only(Mask mask, State tap) {
    if constexpr (std::is_floating_point_v<E>) {
      return {select(mask, tap.value, empty().value)};
    } else {
      return {tap.value & Vector<E>(mask)};
    }
  }
};

// The code of a state without a winner. It is negative as an int32, and stays so when the number of
// a tap is added, because no window has 2**31 taps.
constexpr std::uint32_t kNoCode = 0x80000000;

// The first of equal maxima wins, and the last NaN. Even -inf beats a state without a winner.
struct Argmax {
  using Element = float;
  using State = ValueAndCode;
  static constexpr Codes kCodes = Codes::kFound;
  static constexpr bool kSelects = true;

  static JAXPOOL_INLINE State empty() { return {Max<float>::empty().value, splat(kNoCode)}; }
  static JAXPOOL_INLINE State start() { return empty(); }
  static JAXPOOL_INLINE State first(State tap, TapCode code) {
    return {tap.value, tap.code + code.first};
  }
  static JAXPOOL_INLINE State add(State total, State tap, TapCode code) {
    const Floats a = total.value, b = in_register(tap.value);
#if defined(JAXPOOL_AVX512)
    // Each comparison is masked by the one before, which saves joining them.
    __mmask16 stays = _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q);
    stays = _mm512_mask_testn_epi32_mask(stays, __m512i(total.code), __m512i(splat(kNoCode)));
    stays = _mm512_mask_cmp_ps_mask(stays, b, a, _CMP_NGT_UQ);
    const __m512i moved = __m512i(tap.code + code.first);
    return {_mm512_mask_blend_ps(stays, b, a),
            Words(_mm512_mask_blend_epi32(stays, moved, __m512i(total.code)))};
#else
    const Ints wins = (b > a) | (b != b) | (Ints(total.code) < 0);
    return {select(wins, b, a),
            Words(select(wins, Floats(tap.code + code.first), Floats(total.code)))};
#endif
  }
  static JAXPOOL_INLINE State only(Ints mask, State tap) {
    return {select(mask, tap.value, empty().value),
            Words(select(mask, Floats(tap.code), Floats(empty().code)))};
  }
};

// The transpose of Argmax. A cell's taps are the windows that hold it, and each comes with its
// winner. The cell adds up the values of the windows that it has won.
//
// With kOnward this covers only an outer axis. A whole row of cells then takes the window's value,
// and keeps the rest of the winner, which says where in the row the value goes.
template <bool kOnward>
struct Route {
  using Element = float;
  using State = ValueAndCode;
  static constexpr Codes kCodes = kOnward ? Codes::kHandedOn : Codes::kFollowed;
  static constexpr bool kSelects = false;

  static JAXPOOL_INLINE State empty() { return {Floats{}, splat(kNoCode)}; }
  static JAXPOOL_INLINE State start() { return {-Floats{}, splat(kNoCode)}; }
  static JAXPOOL_INLINE State first(State tap, TapCode code) { return add(start(), tap, code); }
  static JAXPOOL_INLINE State add(State total, State tap, TapCode code) {
    if constexpr (kOnward) {
      const Words rest = tap.code - code.first;
      const Ints won = rest < code.width;
      return {total.value + or_zero(won, tap.value),
              Words(select(won, Floats(rest), Floats(total.code)))};
    } else {
      return {total.value + or_zero(tap.code == code.first, tap.value), total.code};
    }
  }
  static JAXPOOL_INLINE State only(Ints mask, State tap) {
    return {or_zero(mask, tap.value), tap.code};
  }
};

// Adds two taps, which for a maximum of floats takes fewer instructions than one after the other.
template <class Op, class State = typename Op::State>
JAXPOOL_INLINE State add_two(State total, State a, TapCode a_code, State b, TapCode b_code) {
  if constexpr (std::is_same_v<Op, Max<float>>) {
    return {larger_or_nan(total.value, a.value, b.value)};
  } else {
    return Op::add(Op::add(total, a, a_code), b, b_code);
  }
}

template <class Op>
constexpr int kLanesIn = kLanesOf<typename Op::Element>;

template <class Op>
constexpr bool kReadsCodes = Op::kCodes != Codes::kNone;

template <class Op>
constexpr bool kStoresCodes = Op::kCodes == Codes::kFound || Op::kCodes == Codes::kHandedOn;

}  // namespace jaxpool::windows::JAXPOOL_ISA
