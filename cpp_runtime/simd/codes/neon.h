// Products of low-bit weights in NEON. plain.h describes what a product provides.
#pragma once

#include "simd/codes/plain.h"

namespace nnc {
namespace {

// Each byte of a vector of codes has a 16-bit sum of its own. With codes of 4 bits, two of those still fit 16 bits.
struct NeonCodeProduct : PlainCodeProduct {
  static constexpr bool kTakesBytes = false;

  struct Sums {
    Shorts low, high;
  };

  static NNC_INLINE Bits high_nibbles(Bits codes) { return Bits(vshrq_n_u8(uint8x16_t(codes), 4)); }
  static NNC_INLINE Sums start(int32_t) { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }
#if defined(__aarch64__)
  static NNC_INLINE int8x16_t factors(const int8_t* from) { return int8x16_t(vdupq_n_s32(read_as<int32_t>(from))); }
  template <int Step>
  static NNC_INLINE Sums add(Sums sums, int8x16_t x, Bits codes) {
    // In assembly, because compilers move the halves of a vector apart first.
    asm("smlal %0.8h, %1.8b, %2.8b" : "+w"(sums.low) : "w"(codes), "w"(x));
    asm("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(sums.high) : "w"(codes), "w"(x));
    return sums;
  }
  static NNC_INLINE Ints finish(Sums sums, int32_t offset) {
    return vpadalq_s16(vdupq_n_s32(offset), vpaddq_s16(sums.low, sums.high));
  }
#else
  static NNC_INLINE int8x8_t factors(const int8_t* from) { return int8x8_t(vdup_n_s32(read_as<int32_t>(from))); }
  template <int Step>
  static NNC_INLINE Sums add(Sums sums, int8x8_t x, Bits codes) {
    asm volatile("vmlal.s8 %q0, %e2, %P3\n vmlal.s8 %q1, %f2, %P3"
                 : "+&w"(sums.low), "+w"(sums.high)
                 : "w"(codes), "w"(x));
    return sums;
  }
  static NNC_INLINE Ints finish(Sums sums, int32_t offset) {
    const auto paired = [](Shorts x) NNC_INLINE_LAMBDA { return vpadd_s16(vget_low_s16(x), vget_high_s16(x)); };
    return vpadalq_s16(vdupq_n_s32(offset), vcombine_s16(paired(sums.low), paired(sums.high)));
  }
#endif
};

#if defined(__aarch64__)
// The dot product of Armv8.2, by lane.
struct DotCodeProduct : PlainCodeProduct {
  static constexpr bool kSignsBytes = true;
  static constexpr int kSteps = 4;

  static NNC_INLINE Bits high_nibbles(Bits codes) { return NeonCodeProduct::high_nibbles(codes); }
  static NNC_INLINE int8x16_t factors(const int8_t* from) { return vld1q_s8(from); }
  template <int Step>
  static NNC_INLINE Ints add(Ints sums, int8x16_t x, Bits codes) {
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(codes), "w"(x), "i"(Step));
    return sums;
  }
};
#endif

}  // namespace
}  // namespace nnc
