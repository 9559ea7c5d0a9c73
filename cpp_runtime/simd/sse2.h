// SSE2. vector.h describes what an instruction set provides.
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

#include "simd/integers/sse2.h"
