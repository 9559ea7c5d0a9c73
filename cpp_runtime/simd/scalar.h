// Vectors of one lane, for any processor. vector.h describes what an instruction set provides.
#pragma once

#include "simd/common.h"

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

}  // namespace
}  // namespace nnc

#include "simd/integers/scalar.h"
