// Choosing and moving the lanes of vectors.
#pragma once

#include "simd/vectors.h"

namespace jaxpool::JAXPOOL_ISA {

// `yes` in the lanes whose byte of `mask` is not 0, and `no` in the others.
template <class V>
JAXPOOL_INLINE V select_by_bytes(const std::uint8_t* mask, V yes, V no) {
  if constexpr (sizeof(yes[0]) == 1) {
    return read<V>(mask) == 0 ? no : yes;
  } else {
#if defined(JAXPOOL_AVX512)
    const __m128i bytes = read<__m128i>(mask);
    return V(_mm512_mask_mov_ps(Floats(no), _mm_test_epi8_mask(bytes, bytes), Floats(yes)));
#else
    return V(select(widen(mask) == 0, Floats(no), Floats(yes)));
#endif
  }
}

// `value` where `mask`, the result of a comparison, is true, and 0 elsewhere.
template <class V>
JAXPOOL_INLINE V or_zero(Ints mask, V value) {
#if defined(JAXPOOL_AVX512)
  return mask ? value : V{};
#else
  return V(mask & Ints(value));
#endif
}

// Makes a vector that is used twice be loaded once. Compilers would rather load it again, which is
// slow if it spans two lines of the cache.
template <class V>
JAXPOOL_INLINE V in_register(V value) {
#if defined(JAXPOOL_AVX512) && defined(__OPTIMIZE__) && !defined(__clang__)
  asm("" : "+v"(value));
#endif
  return value;
}

// The larger of two floats, or `a` if they are equal, or a NaN if either is one.
JAXPOOL_INLINE Floats larger_or_nan(Floats a, Floats b) {
#if defined(JAXPOOL_AVX512)
  return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
#else
  // `larger` keeps a NaN in `a`. One in `b` sets all bits, which is a NaN too.
  return Floats(Ints(larger(b, a)) | (b != b));
#endif
}

// The same for three, where one comparison can look for NaNs in two.
JAXPOOL_INLINE Floats larger_or_nan(Floats a, Floats b, Floats c) {
#if defined(JAXPOOL_AVX512)
  b = in_register(b);
  c = in_register(c);
  const __mmask16 ordered = _mm512_cmp_ps_mask(b, c, _CMP_ORD_Q);
  return _mm512_mask_max_ps(Floats(splat(-1)), ordered, larger(c, b), a);
#elif defined(JAXPOOL_AVX2)
  return _mm256_or_ps(larger(larger(c, b), a), _mm256_cmp_ps(b, c, _CMP_UNORD_Q));
#elif defined(__x86_64__)
  return _mm_or_ps(larger(larger(c, b), a), _mm_cmpunord_ps(b, c));
#else
  return larger_or_nan(larger_or_nan(a, b), c);
#endif
}

// Divides N vectors by a whole number below 2**20, given its reciprocal in two positive parts.
// Returns false, and changes nothing, if a true division is needed or is as fast.
//
// The sum of the two products errs by 2**-46 of itself. Such a quotient lies further than that from
// the middle between two floats, so it is rounded as by a division, unless a product underflows.
template <int N>
JAXPOOL_INLINE bool divide_by_multiplying([[maybe_unused]] Floats (&values)[N],
                                          [[maybe_unused]] float first,
                                          [[maybe_unused]] float rest) {
#if defined(JAXPOOL_AVX512)
  constexpr int kZeroOrSubnormal = 0x26;
  Floats small[N];
  __mmask16 underflows = 0;
  JAXPOOL_UNROLL
  for (int v = 0; v < N; ++v) {
    small[v] = values[v] * rest;
    const __mmask16 is_tiny = _mm512_fpclass_ps_mask(small[v], kZeroOrSubnormal);
    underflows =
        _kor_mask16(underflows, _mm512_mask_cmp_ps_mask(is_tiny, values[v], Floats{}, _CMP_NEQ_OQ));
  }
  if (__builtin_expect(underflows != 0, 0)) return false;
  JAXPOOL_UNROLL
  for (int v = 0; v < N; ++v) values[v] = _mm512_fmadd_ps(values[v], splat(first), small[v]);
  return true;
#else
  return false;
#endif
}

struct EvenLanes {
  static constexpr int from(int lane) { return 2 * lane; }
};

struct OddLanes {
  static constexpr int from(int lane) { return 2 * lane + 1; }
};

// The even or the odd elements of two vectors' length, in the order of lanes that is the cheapest.
JAXPOOL_INLINE Floats load_alternate(const float* from, bool odd) {
  const Floats low = read<Floats>(from), high = read<Floats>(from + kLanes);
#if defined(JAXPOOL_AVX2)
  return odd ? _mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1))
             : _mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0));
#else
  return odd ? shuffle<OddLanes>(low, high) : shuffle<EvenLanes>(low, high);
#endif
}

// Takes lanes from their plain order into that of `load_alternate`, or back.
JAXPOOL_INLINE Floats alternate_order(Floats value) {
#if defined(JAXPOOL_AVX2)
  return Floats(_mm256_permute4x64_pd(__m256d(value), _MM_SHUFFLE(3, 1, 2, 0)));
#else
  return value;
#endif
}

// Loads every kStride-th element of 8 or 32 bits. It reads kStride whole vectors.
template <int kStride, class E>
JAXPOOL_INLINE Vector<E> load_every(const E* from) {
  if constexpr (kStride == 1) {
    return read<Vector<E>>(from);
  } else if constexpr (sizeof(E) == 1) {
    static_assert(kStride == 2);
    const Vector<E> low = read<Vector<E>>(from), high = read<Vector<E>>(from + kVectorBytes);
#if defined(JAXPOOL_AVX512)
    const __m512i bytes = _mm512_set1_epi16(UINT8_MAX);
    const __m512i evens = _mm512_packus_epi16(__m512i(low) & bytes, __m512i(high) & bytes);
    return Vector<E>(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), evens));
#else
    return shuffle<EvenLanes>(low, high);
#endif
  } else {
    const Floats low = Floats(load_every<kStride / 2>(from));
    const Floats high = Floats(load_every<kStride / 2>(from + kStride / 2 * kLanes));
#if defined(JAXPOOL_AVX2)
    const Floats evens = _mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0));
    return Vector<E>(_mm256_permute4x64_pd(__m256d(evens), _MM_SHUFFLE(3, 1, 2, 0)));
#else
    return Vector<E>(shuffle<EvenLanes>(low, high));
#endif
  }
}

// Loads `from[index]` into each lane of 32 bits. All indices lie within kVectors (1 or 2) vectors,
// which may be read in whole.
template <int kVectors, class E>
JAXPOOL_INLINE Vector<E> load_indexed(const E* from, Words index) {
  [[maybe_unused]] const Floats low = read<Floats>(from);
  [[maybe_unused]] const Floats high = read<Floats>(from + (kVectors - 1) * kLanes);
#if defined(JAXPOOL_AVX512)
  if constexpr (kVectors == 1) return Vector<E>(_mm512_permutexvar_ps(__m512i(index), low));
  return Vector<E>(_mm512_permutex2var_ps(low, __m512i(index), high));
#elif defined(JAXPOOL_AVX2)
  const Floats from_low = _mm256_permutevar8x32_ps(low, __m256i(index));
  if constexpr (kVectors == 1) return Vector<E>(from_low);
  const Floats from_high = _mm256_permutevar8x32_ps(high, __m256i(index));
  return Vector<E>(select(Ints(index) >= kLanes, from_high, from_low));
#elif defined(JAXPOOL_NEON)
  const uint8x16_t bytes = uint8x16_t(index * 0x04040404u + 0x03020100u);
  if constexpr (kVectors == 1) return Vector<E>(vqtbl1q_u8(uint8x16_t(low), bytes));
  return Vector<E>(vqtbl2q_u8(uint8x16x2_t{{uint8x16_t(low), uint8x16_t(high)}}, bytes));
#else
  Vector<E> result = {};
  JAXPOOL_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = read<E>(from + index[lane]);
  return result;
#endif
}

}  // namespace jaxpool::JAXPOOL_ISA
