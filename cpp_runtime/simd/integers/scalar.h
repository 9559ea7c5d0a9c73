// Integers in vectors of one lane. simd/integers.h describes what an instruction set provides.
#pragma once

#include "simd/integers/words.h"

namespace nnc {
namespace {

using Ints = int32_t;
using Shorts = int16_t __attribute__((vector_size(4)));

NNC_INLINE Floats to_floats(Ints x) { return float(x); }
NNC_INLINE Ints round_and_add(Floats x, Ints offset) {
  return bit_cast<Ints>(at_least(x, -0x1p22f) + kRounder) - (kRounderBits - offset);
}

NNC_INLINE Ints load_first(const int32_t* from, int) { return *from; }
NNC_INLINE void store_first(int32_t* to, Ints x, int) { *to = x; }

template <class Byte>
NNC_INLINE Ints load_ints(const Byte* from, int) {
  return *from;
}
template <class Byte>
NNC_INLINE Shorts load_shorts(const Byte* from, int count) {
  return Shorts{from[0], count > 1 ? from[1] : Byte(0)};
}
template <class Byte>
NNC_INLINE void store_bytes(Byte* to, const Ints (&x)[4], int count) {
  NNC_UNROLL for (int i = 0; i < 4; ++i) {
    if (i < count) to[i] = Byte(least(greatest(x[i], kLowest<Byte>), kLowest<Byte> + 255));
  }
}
NNC_INLINE Ints look_up(const uint8_t* table, Ints index) { return table[index & 255]; }

NNC_INLINE Ints add_pair_products(Ints sum, Shorts a, Shorts b) { return Ints(Bits(sum) + a[0] * b[0] + a[1] * b[1]); }

}  // namespace
}  // namespace nnc

#include "simd/integers/adjacent_pairs.h"
