// AVX-512. vector.h describes what an instruction set provides.
#pragma once

#include <immintrin.h>

#include "simd/common.h"

namespace nnc {
namespace {

constexpr int kLanes = 16;
constexpr bool kMultipliesByLane = false;
using Floats = float __attribute__((vector_size(64)));
using UnalignedFloats __attribute__((aligned(4))) = Floats;
using Bits = uint32_t __attribute__((vector_size(64)));

// The unmasked forms of some intrinsics draw false warnings from g++ 12. With this mask they are the same code.
constexpr __mmask16 kAllLanes = 0xffff;
NNC_INLINE __mmask16 first_lanes(int count) { return __mmask16((1u << count) - 1); }

NNC_INLINE Floats splat(float x) { return _mm512_set1_ps(x); }
NNC_INLINE Floats load_first(const float* from, int count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
NNC_INLINE void store_first(float* to, Floats x, int count) { _mm512_mask_storeu_ps(to, first_lanes(count), x); }
NNC_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
NNC_INLINE Floats at_least(Floats x, Floats bound) { return _mm512_maskz_max_ps(kAllLanes, bound, x); }
NNC_INLINE Floats at_most(Floats x, Floats bound) { return _mm512_maskz_min_ps(kAllLanes, bound, x); }
NNC_INLINE Floats square_root(Floats x) { return _mm512_maskz_sqrt_ps(kAllLanes, x); }
NNC_INLINE Floats zip_low(Floats a, Floats b) {
  return _mm512_permutex2var_ps(a, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b);
}
NNC_INLINE Floats zip_high(Floats a, Floats b) {
  return _mm512_permutex2var_ps(a, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b);
}

}  // namespace
}  // namespace nnc

#include "simd/integers/avx512.h"
