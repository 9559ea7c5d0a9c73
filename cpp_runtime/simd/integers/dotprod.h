// The dot product of Armv8.2. neon_product.h has its inner loop.
#pragma once

#include "simd/integers.h"

namespace nnc {
namespace {

struct DotProduct {
  using Factor = int8_t;
  using Weight = int8_t;
  using Sum = int32_t;

  static NNC_INLINE Ints spread(const Factor* quad) { return vdupq_n_s32(read_as<int32_t>(quad)); }
  static NNC_INLINE int8x16_t load(const Weight* weights) { return vld1q_s8(weights); }
  static NNC_INLINE Ints add(Ints sums, Ints x, int8x16_t weights) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights), "w"(x));
    return sums;
  }
};

}  // namespace
}  // namespace nnc
