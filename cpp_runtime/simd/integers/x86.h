// What the x86 instruction sets share of their integers.
#pragma once

#include <emmintrin.h>

#include "simd/integers/words.h"

namespace nnc {
namespace {

using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));

NNC_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
NNC_INLINE Ints round_and_add(Floats x, Ints offset) {
  return Ints(at_least(x, splat(-0x1p22f)) + splat(kRounder)) - (kRounderBits - offset);
}

// In assembly, or g++ would regroup a tile's additions and run out of registers, and copy each sum at every step.
NNC_INLINE Ints add_in_turn(Ints sums, Ints products) {
#if defined(__AVX2__)
  asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
#else
  asm("paddd %1, %0" : "+x"(sums) : "x"(products));
#endif
  return sums;
}

// Up to 16 bytes.
NNC_INLINE __m128i load_chunk(const void* from, int count) {
  if (count >= 16) return read_as<__m128i>(from);
  return _mm_set_epi64x(count > 8 ? load_word(static_cast<const char*>(from) + 8, count - 8) : 0,
                        load_word(from, count));
}
NNC_INLINE void store_chunk(void* to, __m128i x, int count) {
  if (count >= 16) return write_as(to, x);
  store_word(to, x[0], count);
  if (count > 8) store_word(static_cast<char*>(to) + 8, x[1], count - 8);
}

#if defined(__AVX2__)
#define NNC_SHUFFLES_BYTES
NNC_INLINE void shuffle_chunk(void* to, const void* from, const void* order) {
  write_as(to, _mm_shuffle_epi8(read_as<__m128i>(from), read_as<__m128i>(order)));
}
#endif

}  // namespace
}  // namespace nnc
