// AVX2 with FMA. vector.h and integers.h describe what an instruction set provides.
#pragma once

#include <immintrin.h>

#include "simd/common.h"

namespace nnc {
namespace {

constexpr int kLanes = 8;
constexpr bool kMultipliesByLane = false;
using Floats = float __attribute__((vector_size(32)));
using UnalignedFloats __attribute__((aligned(4))) = Floats;
using Bits = uint32_t __attribute__((vector_size(32)));

NNC_INLINE Floats splat(float x) { return _mm256_set1_ps(x); }
NNC_INLINE Floats load_first(const float* from, int count) {
  return _mm256_maskload_ps(from, bit_cast<__m256i>(Floats{0, 1, 2, 3, 4, 5, 6, 7} < splat(float(count))));
}
// In pieces, because a masked store takes dozens of cycles on AMD.
NNC_INLINE void store_first(float* to, Floats x, int count) {
  __m128 rest = _mm256_castps256_ps128(x);
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(x, 1), to += 4;
  if (count & 2) __builtin_memcpy(to, &rest, 8), rest = _mm_movehl_ps(rest, rest), to += 2;
  if (count & 1) _mm_store_ss(to, rest);
}
NNC_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
NNC_INLINE Floats at_least(Floats x, Floats bound) { return _mm256_max_ps(bound, x); }
NNC_INLINE Floats at_most(Floats x, Floats bound) { return _mm256_min_ps(bound, x); }
NNC_INLINE Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }
NNC_INLINE Floats zip_low(Floats a, Floats b) {
  return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}
NNC_INLINE Floats zip_high(Floats a, Floats b) {
  return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

}  // namespace
}  // namespace nnc

#include "simd/integers/x86.h"

namespace nnc {
namespace {

NNC_INLINE void store_chunks(void* to, __m256i bytes, int count) {
  if (count >= 32) return write_as(to, bytes);
  store_chunk(to, _mm256_castsi256_si128(bytes), count);
  if (count > 16) store_chunk(static_cast<char*>(to) + 16, _mm256_extracti128_si256(bytes, 1), count - 16);
}

NNC_INLINE Ints load_first(const int32_t* from, int count) {
  return Ints(_mm256_maskload_epi32(from, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count)));
}
NNC_INLINE void store_first(int32_t* to, Ints x, int count) { store_chunks(to, __m256i(x), 4 * count); }

template <class Byte>
NNC_INLINE Shorts load_shorts(const Byte* from, int count) {
  const __m128i x = load_chunk(from, count);
  return Shorts(kIsSigned<Byte> ? _mm256_cvtepi8_epi16(x) : _mm256_cvtepu8_epi16(x));
}
template <class Byte>
NNC_INLINE Ints load_ints(const Byte* from, int count) {
  const __m128i x = load_chunk(from, least(count, 8));
  return Ints(kIsSigned<Byte> ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x));
}
template <class Byte>
NNC_INLINE __m256i to_bytes(const Ints (&x)[4]) {
  const __m256i low = _mm256_packs_epi32(__m256i(x[0]), __m256i(x[1]));
  const __m256i high = _mm256_packs_epi32(__m256i(x[2]), __m256i(x[3]));
  const __m256i by_halves = kIsSigned<Byte> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  return _mm256_permutevar8x32_epi32(by_halves, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
template <class Byte>
NNC_INLINE void store_bytes(Byte* to, const Ints (&x)[4], int count) {
  store_chunks(to, to_bytes<Byte>(x), count);
}
NNC_INLINE Ints look_up(const uint8_t* table, Ints index) {
  const __m256i words = _mm256_i32gather_epi32(reinterpret_cast<const int*>(table), __m256i(index & 252), 1);
  return Ints(words) >> 8 * (index & 3) & 255;
}

// A shuffle reads 16 entries by an index's low bits, or gives 0 if its top bit is set. Blends follow the bits between.
#define NNC_LOOKS_UP_BYTES
template <class Index, class Byte>
NNC_INLINE void store_entries(Byte* to, const uint8_t* table, const Ints (&x)[4], int count) {
  const __m256i index = to_bytes<Index>(x), flipped = index ^ _mm256_set1_epi8(-128);
  const auto shuffled = [&](int first, __m256i by) NNC_INLINE_LAMBDA {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read_as<__m128i>(table + first)), by);
  };
  __m256i entries[8];
  NNC_UNROLL for (int k = 0; k < 8; ++k) entries[k] = shuffled(16 * k, index) | shuffled(128 + 16 * k, flipped);
  NNC_UNROLL for (int bit = 6; bit >= 4; --bit) {
    const int apart = 1 << (bit - 4);
    const __m256i is_set = _mm256_slli_epi16(index, 7 - bit);
    NNC_UNROLL for (int k = 0; k < 4; ++k) {
      if (k < apart) entries[k] = _mm256_blendv_epi8(entries[k], entries[k + apart], is_set);
    }
  }
  store_chunks(to, entries[0] ^ _mm256_set1_epi8(char(kLowest<Byte>)), count);
}

// Of unsigned and signed bytes. The sum of each pair saturates.
NNC_INLINE Shorts byte_pair_products(Bits a, Bits b) { return Shorts(_mm256_maddubs_epi16(__m256i(a), __m256i(b))); }
NNC_INLINE Ints add_pair_products(Ints sums, Shorts a, Shorts b) {
  return add_in_turn(sums, Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))));
}

}  // namespace
}  // namespace nnc

#include "simd/integers/adjacent_pairs.h"
