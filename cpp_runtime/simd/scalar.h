// Vectors of one lane, for any processor. vector.h and integers.h describe what an instruction set provides.
#pragma once

#include "simd/integers/words.h"

namespace nnc {
namespace {

constexpr int kLanes = 1;
constexpr bool kMultipliesByLane = false;
using Floats = float;
using UnalignedFloats __attribute__((aligned(4))) = Floats;
using Bits = uint32_t;

NNC_INLINE Floats splat(float x) { return x; }
NNC_INLINE Floats load_first(const float* from, int) { return *from; }
NNC_INLINE void store_first(float* to, Floats x, int) { *to = x; }
NNC_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }
NNC_INLINE Floats at_least(Floats x, Floats bound) { return x < bound ? bound : x; }
NNC_INLINE Floats at_most(Floats x, Floats bound) { return x > bound ? bound : x; }
NNC_INLINE Floats square_root(Floats x) { return __builtin_sqrtf(x); }
NNC_INLINE Floats zip_low(Floats a, Floats) { return a; }
NNC_INLINE Floats zip_high(Floats, Floats b) { return b; }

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
