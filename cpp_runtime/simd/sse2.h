// SSE2. vector.h and integers.h describe what an instruction set provides.
#pragma once

#include <emmintrin.h>

#include "simd/common.h"

namespace nnc {
namespace {

constexpr int kLanes = 4;
constexpr bool kMultipliesByLane = false;
using Floats = float __attribute__((vector_size(16)));
using UnalignedFloats __attribute__((aligned(4))) = Floats;
using Bits = uint32_t __attribute__((vector_size(16)));

NNC_INLINE Floats splat(float x) { return _mm_set1_ps(x); }
NNC_INLINE Floats load_first(const float* from, int count) {
  return Floats{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
NNC_INLINE void store_first(float* to, Floats x, int count) {
  to[0] = x[0];
  if (count > 1) to[1] = x[1];
  if (count > 2) to[2] = x[2];
}
NNC_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }
NNC_INLINE Floats at_least(Floats x, Floats bound) { return _mm_max_ps(bound, x); }
NNC_INLINE Floats at_most(Floats x, Floats bound) { return _mm_min_ps(bound, x); }
NNC_INLINE Floats square_root(Floats x) { return _mm_sqrt_ps(x); }
NNC_INLINE Floats zip_low(Floats a, Floats b) { return _mm_unpacklo_ps(a, b); }
NNC_INLINE Floats zip_high(Floats a, Floats b) { return _mm_unpackhi_ps(a, b); }

}  // namespace
}  // namespace nnc

#include "simd/integers/x86.h"

namespace nnc {
namespace {

NNC_INLINE Ints load_first(const int32_t* from, int count) { return Ints(load_chunk(from, 4 * count)); }
NNC_INLINE void store_first(int32_t* to, Ints x, int count) { store_chunk(to, __m128i(x), 4 * count); }

template <class Byte>
NNC_INLINE Shorts load_shorts(const Byte* from, int count) {
  const __m128i x = load_chunk(from, least(count, 8)), doubled = _mm_unpacklo_epi8(x, x);
  return Shorts(kIsSigned<Byte> ? _mm_srai_epi16(doubled, 8) : _mm_unpacklo_epi8(x, _mm_setzero_si128()));
}
template <class Byte>
NNC_INLINE Ints load_ints(const Byte* from, int count) {
  const __m128i x = __m128i(load_shorts(from, least(count, 4)));
  return Ints(_mm_unpacklo_epi16(x, x)) >> 16;
}
template <class Byte>
NNC_INLINE void store_bytes(Byte* to, const Ints (&x)[4], int count) {
  const __m128i low = _mm_packs_epi32(__m128i(x[0]), __m128i(x[1]));
  const __m128i high = _mm_packs_epi32(__m128i(x[2]), __m128i(x[3]));
  store_chunk(to, kIsSigned<Byte> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high), count);
}
NNC_INLINE Ints look_up(const uint8_t* table, Ints index) {
  index &= 255;
  return Ints{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

NNC_INLINE Ints add_pair_products(Ints sums, Shorts a, Shorts b) {
  return add_in_turn(sums, Ints(_mm_madd_epi16(__m128i(a), __m128i(b))));
}

}  // namespace
}  // namespace nnc

#include "simd/integers/adjacent_pairs.h"
