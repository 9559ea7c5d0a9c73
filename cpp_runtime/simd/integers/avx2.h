// Integers in AVX2. simd/integers.h describes what an instruction set provides.
#pragma once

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
NNC_INLINE void store_bytes(Byte* to, const Ints (&x)[4], int count) {
  const __m256i low = _mm256_packs_epi32(__m256i(x[0]), __m256i(x[1]));
  const __m256i high = _mm256_packs_epi32(__m256i(x[2]), __m256i(x[3]));
  const __m256i by_halves = kIsSigned<Byte> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  const __m256i bytes = _mm256_permutevar8x32_epi32(by_halves, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  store_chunks(to, bytes, count);
}
NNC_INLINE Ints look_up(const uint8_t* table, Ints index) {
  const __m256i words = _mm256_i32gather_epi32(reinterpret_cast<const int*>(table), __m256i(index & 252), 1);
  return Ints(words) >> 8 * (index & 3) & 255;
}

NNC_INLINE Ints add_pair_products(Ints sums, Shorts a, Shorts b) {
  return add_in_turn(sums, Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))));
}

}  // namespace
}  // namespace nnc

#include "simd/integers/adjacent_pairs.h"
