// Vectors, in the extension that GCC and Clang share. Intrinsics stand in only where a compiler
// does not find the one instruction that does the job.
#pragma once

namespace jaxpool::JAXPOOL_ISA {

#if defined(JAXPOOL_AVX512)
constexpr int kVectorBytes = 64;
#elif defined(JAXPOOL_AVX2)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif
static_assert(kVectorBytes <= kWidestVectorBytes);

#if defined(JAXPOOL_RARE_SET)
constexpr bool kIsRareSet = true;
#else
constexpr bool kIsRareSet = false;
#endif

// AVX-512 can load or store part of a vector in one instruction. AddressSanitizer does not see
// those, so under it the portable code runs, which touches the same bytes.
#if defined(JAXPOOL_AVX512) && !defined(__SANITIZE_ADDRESS__)
#define JAXPOOL_MASKED_ACCESS
#endif

template <class E>
constexpr int kLanesOf = kVectorBytes / sizeof(E);
constexpr int kLanes = kLanesOf<float>;

template <class E, int N>
struct VectorOf {
  typedef E type __attribute__((vector_size(N * sizeof(E))));
};
template <class E, int N = kLanesOf<E>>
using Vector = typename VectorOf<E, N>::type;
using Floats = Vector<float>;
using Ints = Vector<std::int32_t>;
using Words = Vector<std::uint32_t>;

enum class Bfloat16 : std::uint16_t {};
enum class Float16 : std::uint16_t {};

template <class V>
JAXPOOL_INLINE V read(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof(V));
  return value;
}

template <class V>
JAXPOOL_INLINE void write(void* to, V value) {
  std::memcpy(to, &value, sizeof(V));
}

template <class E>
JAXPOOL_INLINE Vector<E> splat(E value) {
  return value - Vector<E>{};
}

template <class E, int... kLane>
JAXPOOL_INLINE Vector<E> lane_numbers(std::integer_sequence<int, kLane...>) {
  return Vector<E>{E(kLane)...};
}

// 0, 1, 2 and so on.
template <class E = std::uint32_t>
JAXPOOL_INLINE Vector<E> lane_numbers() {
  return lane_numbers<E>(std::make_integer_sequence<int, kLanesOf<E>>());
}

constexpr int kLineBytes = 64;

// How far ahead of their use bytes are prefetched.
constexpr Index kPrefetchBytes = 4096;

// Only a hint, so the bytes may lie outside every array.
JAXPOOL_INLINE void prefetch(const void* base, Index first, Index bytes) {
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(base) + first;
  for (Index line = 0; line < bytes; line += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + line));
  }
}

// The same for one line, which is fetched only into the second-level cache.
JAXPOOL_INLINE void prefetch_far(const void* base, Index byte) {
  constexpr int kLocality = 2;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + byte),
                     0, kLocality);
}

// `b` where they are equal, or where either is NaN.
template <class V>
JAXPOOL_INLINE V larger(V a, V b) {
#if defined(JAXPOOL_AVX512)
  if constexpr (std::is_same_v<V, Floats>) return _mm512_max_ps(a, b);
  if constexpr (std::is_same_v<V, Vector<double>>) return _mm512_max_pd(a, b);
#elif defined(JAXPOOL_AVX2)
  if constexpr (std::is_same_v<V, Floats>) return _mm256_max_ps(a, b);
  if constexpr (std::is_same_v<V, Vector<double>>) return _mm256_max_pd(a, b);
#elif defined(__x86_64__)
  if constexpr (std::is_same_v<V, Floats>) return _mm_max_ps(a, b);
#endif
  return a > b ? a : b;
}

// Values of 2**22 and more stay large, but may be off by a little.
JAXPOOL_INLINE Floats round_to_even(Floats value) {
#if defined(JAXPOOL_AVX512)
  return _mm512_roundscale_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(JAXPOOL_AVX2)
  return _mm256_round_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(JAXPOOL_NEON)
  return Floats(vrndnq_f32(float32x4_t(value)));
#else
  constexpr float kNoFraction = 0x1.8p23f;
  return (value + kNoFraction) - kNoFraction;
#endif
}

// `mask` is the result of a comparison.
JAXPOOL_INLINE Floats select(Ints mask, Floats yes, Floats no) {
#if defined(JAXPOOL_AVX512)
  return mask ? yes : no;
#elif defined(JAXPOOL_AVX2)
  return _mm256_blendv_ps(no, yes, Floats(mask));
#else
  return Floats((mask & Ints(yes)) | (~mask & Ints(no)));
#endif
}

// Loads kLanes integers, each into 32 bits.
template <class T>
JAXPOOL_INLINE Ints widen(const T* from) {
#if defined(JAXPOOL_AVX512)
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return Ints(_mm512_cvtepu8_epi32(read<__m128i>(from)));
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return Ints(_mm512_cvtepi8_epi32(read<__m128i>(from)));
  } else if constexpr (std::is_same_v<T, std::uint16_t>) {
    return Ints(_mm512_cvtepu16_epi32(read<__m256i>(from)));
  } else if constexpr (std::is_same_v<T, std::int16_t>) {
    return Ints(_mm512_cvtepi16_epi32(read<__m256i>(from)));
  }
#elif defined(JAXPOOL_AVX2)
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i_u*>(from))));
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return Ints(_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i_u*>(from))));
  } else if constexpr (std::is_same_v<T, std::uint16_t>) {
    return Ints(_mm256_cvtepu16_epi32(read<__m128i>(from)));
  } else if constexpr (std::is_same_v<T, std::int16_t>) {
    return Ints(_mm256_cvtepi16_epi32(read<__m128i>(from)));
  }
#elif defined(JAXPOOL_NEON)
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return Ints(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(read<std::uint32_t>(from))))));
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return Ints(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(read<std::uint32_t>(from))))));
  } else if constexpr (std::is_same_v<T, std::uint16_t>) {
    return Ints(vmovl_u16(read<uint16x4_t>(from)));
  } else if constexpr (std::is_same_v<T, std::int16_t>) {
    return Ints(vmovl_s16(read<int16x4_t>(from)));
  }
#endif
  return __builtin_convertvector(read<Vector<T, kLanes>>(from), Ints);
}

// Stores kLanes integers, clipped to the range of T if that is a byte.
template <class T>
JAXPOOL_INLINE void narrow(T* to, Ints value) {
#if defined(JAXPOOL_AVX512)
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return write(to, _mm512_cvtusepi32_epi8(__m512i(larger(value, Ints{}))));
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return write(to, _mm512_cvtsepi32_epi8(__m512i(value)));
  } else if constexpr (sizeof(T) == 2) {
    return write(to, _mm512_cvtepi32_epi16(__m512i(value)));
  }
#elif defined(JAXPOOL_NEON)
  if constexpr (sizeof(T) == 1) {
    const int16x4_t half = vqmovn_s32(int32x4_t(value));
    const int16x8_t both = vcombine_s16(half, half);
    const uint32x2_t bytes =
        std::is_signed_v<T> ? uint32x2_t(vqmovn_s16(both)) : uint32x2_t(vqmovun_s16(both));
    return write(to, vget_lane_u32(bytes, 0));
  }
#elif defined(JAXPOOL_AVX2)
  const __m128i low = _mm256_castsi256_si128(__m256i(value));
  const __m128i high = _mm256_extracti128_si256(__m256i(value), 1);
  if constexpr (std::is_same_v<T, std::uint16_t>) return write(to, _mm_packus_epi32(low, high));
  if constexpr (sizeof(T) == 1) {
    const __m128i both = _mm_packs_epi32(low, high);
    return _mm_storel_epi64(reinterpret_cast<__m128i_u*>(to), std::is_signed_v<T>
                                                                  ? _mm_packs_epi16(both, both)
                                                                  : _mm_packus_epi16(both, both));
  }
#endif
  if constexpr (sizeof(T) == 1) {
    const Ints highest = splat<std::int32_t>(std::numeric_limits<T>::max());
    value = larger(value < highest ? value : highest, highest - UINT8_MAX);
  }
  write(to, __builtin_convertvector(value, Vector<T, kLanes>));
}

JAXPOOL_INLINE Floats load_floats(const Bfloat16* from) {
  return Floats(Words(widen(reinterpret_cast<const std::uint16_t*>(from))) << 16);
}

JAXPOOL_INLINE void store_floats(Bfloat16* to, Floats value) {
  const Words bits = Words(value);
  const Words nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  const Words rounded = value == value ? nearest_even : splat(0x7fc0u);
  narrow(reinterpret_cast<std::uint16_t*>(to), Ints(rounded));
}

#if defined(JAXPOOL_AVX512)
JAXPOOL_INLINE Floats load_floats(const Float16* from) {
  return _mm512_cvtph_ps(read<__m256i>(from));
}

JAXPOOL_INLINE void store_floats(Float16* to, Floats value) {
  write(to, _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(JAXPOOL_NEON)
JAXPOOL_INLINE Floats load_floats(const Float16* from) {
  return Floats(vcvt_f32_f16(vreinterpret_f16_u16(read<uint16x4_t>(from))));
}

JAXPOOL_INLINE void store_floats(Float16* to, Floats value) {
  write(to, vreinterpret_u16_f16(vcvt_f16_f32(float32x4_t(value))));
}
#elif defined(JAXPOOL_AVX2)
JAXPOOL_INLINE Floats load_floats(const Float16* from) {
  return _mm256_cvtph_ps(read<__m128i>(from));
}

JAXPOOL_INLINE void store_floats(Float16* to, Floats value) {
  write(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
#else
// Neither conversion makes a subnormal float32, which XLA's threads would flush to zero.
constexpr std::uint32_t kRebias = (127 - 15) << 23;

JAXPOOL_INLINE Floats load_floats(const Float16* from) {
  const Ints bits = widen(reinterpret_cast<const std::uint16_t*>(from));
  const Ints magnitude = bits & 0x7fff;
  const Words normal = Words(magnitude << 13) + kRebias;
  const Words subnormal = Words(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  Words result = magnitude < 0x0400 ? subnormal : normal;
  result = magnitude >= 0x7c00 ? normal + kRebias : result;
  return Floats(result | Words(bits & 0x8000) << 16);
}

JAXPOOL_INLINE void store_floats(Float16* to, Floats value) {
  const Words bits = Words(value) & 0x7fffffff;
  const Floats magnitude = Floats(bits);
  const Words normal = (bits - kRebias + 0x0fff + ((bits >> 13) & 1)) >> 13;
  // The last bit of 0.5 is worth the least float16, so the addition does the rounding.
  const Words subnormal = Words(magnitude + 0.5f) - Words(splat(0.5f));
  Words result = magnitude < 0x1p-14f ? subnormal : normal;
  result = magnitude >= 0x1p16f ? splat(0x7c00u) : result;
  result = value == value ? result : splat(0x7e00u);
  narrow(reinterpret_cast<std::uint16_t*>(to), Ints(result | (Words(value) >> 16 & 0x8000)));
}
#endif

// Loads one vector of E from as many elements of T.
template <class E, class T>
JAXPOOL_INLINE Vector<E> load(const T* from) {
  if constexpr (std::is_same_v<E, T>) {
    return read<Vector<E>>(from);
  } else if constexpr (std::is_enum_v<T>) {
    return load_floats(from);
  } else {
    return __builtin_convertvector(widen(from), Vector<E>);
  }
}

// The same, reading nothing at or past `end`. The lanes from there on are 0.
template <class E, class T>
JAXPOOL_NOINLINE Vector<E> load_last(const T* from, const T* end) {
  T staged[kLanesOf<E>] = {};
  std::memcpy(staged, from, (end - from) * sizeof(T));
  return load<E>(staged);
}

template <class E, class T>
JAXPOOL_INLINE Vector<E> load_before(const T* from, const T* end) {
  if (__builtin_expect(end - from < kLanesOf<E>, 0)) {
#if defined(JAXPOOL_MASKED_ACCESS)
    if constexpr (sizeof(T) <= sizeof(E)) {
      T staged[kLanesOf<T>];
      write(staged, _mm512_maskz_loadu_epi8(_bzhi_u64(~0ull, (end - from) * sizeof(T)), from));
      return load<E>(staged);
    }
#endif
    return load_last<E>(from, end);
  }
  return load<E>(from);
}

// Copies from 1 to 2 * kHalf elements, as two pieces that may overlap. A call of memcpy would keep
// the caller's vectors out of registers.
template <Index kHalf, class T>
JAXPOOL_INLINE void copy_short(T* to, const T* from, Index count) {
  if constexpr (kHalf > 1) {
    if (count < kHalf) return copy_short<kHalf / 2>(to, from, count);
  }
  std::memcpy(to, from, kHalf * sizeof(T));
  std::memcpy(to + count - kHalf, from + count - kHalf, kHalf * sizeof(T));
}

// Stores all lanes as elements of T. Floats are rounded, and bytes clipped.
template <class T, class V>
JAXPOOL_INLINE void store_all(T* to, V value) {
  if constexpr (std::is_same_v<std::decay_t<decltype(value[0])>, T>) {
    write(to, value);
  } else if constexpr (std::is_enum_v<T>) {
    store_floats(to, value);
  } else {
    narrow(to, __builtin_convertvector(value, Ints));
  }
}

template <class T, class V>
JAXPOOL_NOINLINE void store_first(T* to, V value, Index count) {
  constexpr Index kAll = sizeof(V) / sizeof(value[0]);
  T staged[kAll];
  store_all(staged, value);
  copy_short<kAll / 2>(to, staged, count);
}

// The same for the first `count` lanes, of which there must be at least one.
template <class T, class V>
JAXPOOL_INLINE void store(T* to, V value, Index count) {
  constexpr Index kAll = sizeof(V) / sizeof(value[0]);
#if defined(JAXPOOL_MASKED_ACCESS)
  if constexpr (sizeof(V) == kVectorBytes) {
    if (count < kAll) {
      T staged[kAll];
      store_all(staged, value);
      const std::uint64_t bytes = _bzhi_u64(~0ull, count * sizeof(T));
      if constexpr (sizeof(staged) == sizeof(__m512i)) {
        return _mm512_mask_storeu_epi8(to, bytes, read<__m512i>(staged));
      } else if constexpr (sizeof(staged) == sizeof(__m256i)) {
        return _mm256_mask_storeu_epi8(to, bytes, read<__m256i>(staged));
      } else {
        return _mm_mask_storeu_epi8(to, bytes, read<__m128i>(staged));
      }
    }
    return store_all(to, value);
  }
#endif
  if (__builtin_expect(count < kAll, 0)) return store_first(to, value, count);
  store_all(to, value);
}

// Lane `i` of the result is lane `Pattern::from(i)` of `a` and `b` laid end to end.
template <class Pattern, class V, int... kLane>
JAXPOOL_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::from(kLane)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pattern::from(kLane)...});
#endif
}

template <class Pattern, class V>
JAXPOOL_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>());
}

// Interleaves the low or the high halves of each group of lanes, in units of kUnit lanes.
template <int kAll, int kGroup, int kUnit, bool kHigh>
struct Zip {
  static constexpr int from(int lane) {
    const int unit = lane % kGroup / kUnit;
    const int start = lane / kGroup * kGroup + kHigh * kGroup / 2;
    return unit % 2 * kAll + start + unit / 2 * kUnit + lane % kUnit;
  }
};

// Transposes a square. Shuffles are cheap only within 16 bytes, so squares of that size are
// transposed first, and exchanged at the end.
template <class E>
JAXPOOL_INLINE void transpose(Vector<E>* rows) {
  constexpr int kAll = kLanesOf<E>;
  constexpr int kGroup = 16 / sizeof(E);
  JAXPOOL_UNROLL
  for (int first = 0; first < kAll; first += kGroup) {
    Vector<E>* square = rows + first;
    JAXPOOL_UNROLL
    for (int round = 0; round < __builtin_ctz(kGroup); ++round) {
      Vector<E> zipped[kGroup];
      JAXPOOL_UNROLL
      for (int i = 0; i < kGroup / 2; ++i) {
        const Vector<E> a = square[i], b = square[i + kGroup / 2];
        zipped[2 * i] = shuffle<Zip<kAll, kGroup, 1, false>>(a, b);
        zipped[2 * i + 1] = shuffle<Zip<kAll, kGroup, 1, true>>(a, b);
      }
      JAXPOOL_UNROLL
      for (int i = 0; i < kGroup / 2; ++i) {
        square[2 * i] = zipped[2 * i];
        square[2 * i + 1] = zipped[2 * i + 1];
      }
    }
  }
  // The same interleaving, with a whole group of 16 bytes as its unit.
  constexpr int kGroups = kAll / kGroup;
  JAXPOOL_UNROLL
  for (int row = 0; row < kGroup; ++row) {
    JAXPOOL_UNROLL
    for (int round = 0; round < __builtin_ctz(kGroups); ++round) {
      Vector<E> zipped[kGroups + 1];
      JAXPOOL_UNROLL
      for (int i = 0; i < kGroups / 2; ++i) {
        const Vector<E> a = rows[row + i * kGroup], b = rows[row + (i + kGroups / 2) * kGroup];
        zipped[2 * i] = Vector<E>(shuffle<Zip<kLanes, kLanes, 4, false>>(Words(a), Words(b)));
        zipped[2 * i + 1] = Vector<E>(shuffle<Zip<kLanes, kLanes, 4, true>>(Words(a), Words(b)));
      }
      JAXPOOL_UNROLL
      for (int i = 0; i < kGroups; ++i) rows[row + i * kGroup] = zipped[i];
    }
  }
}

}  // namespace jaxpool::JAXPOOL_ISA
