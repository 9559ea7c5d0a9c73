// AVX2 with FMA. vector.h describes what an instruction set provides.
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

#include "simd/integers/avx2.h"
