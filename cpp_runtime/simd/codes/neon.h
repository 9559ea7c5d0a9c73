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
  static constexpr int kSteps = 4;

  static NNC_INLINE int8x16_t factors(const int8_t* from) { return vld1q_s8(from); }
  template <int Step>
  static NNC_INLINE void add(Sums (&sums)[2], int8x16_t x, Bits first, Bits second) {
    // In assembly, because compilers would move the halves of a vector apart, and spread all factors first.
    int8x16_t spread;
    asm("dup %[spread].4s, %[x].s[%[step]]\n"
        "smlal %0.8h, %[first].8b, %[spread].8b\n smlal2 %1.8h, %[first].16b, %[spread].16b\n"
        "smlal %2.8h, %[second].8b, %[spread].8b\n smlal2 %3.8h, %[second].16b, %[spread].16b"
        : "+&w"(sums[0].low), "+&w"(sums[0].high), "+&w"(sums[1].low), "+&w"(sums[1].high), [spread] "=&w"(spread)
        : [x] "w"(x), [step] "i"(Step), [first] "w"(first), [second] "w"(second));
  }
  static NNC_INLINE Ints finish(Sums sums, int32_t offset) {
    return vpadalq_s16(vdupq_n_s32(offset), vpaddq_s16(sums.low, sums.high));
  }
#else
  static constexpr int kSteps = 2;

  static NNC_INLINE int8x8_t factors(const int8_t* from) { return vld1_s8(from); }
  template <int Step>
  static NNC_INLINE void add(Sums (&sums)[2], int8x8_t x, Bits first, Bits second) {
    int8x8_t spread;
    asm volatile(
        "vdup.32 %P[spread], %P[x][%c[step]]\n"
        "vmlal.s8 %q0, %e[first], %P[spread]\n vmlal.s8 %q1, %f[first], %P[spread]\n"
        "vmlal.s8 %q2, %e[second], %P[spread]\n vmlal.s8 %q3, %f[second], %P[spread]"
        : "+&w"(sums[0].low), "+&w"(sums[0].high), "+&w"(sums[1].low), "+&w"(sums[1].high), [spread] "=&w"(spread)
        : [x] "w"(x), [step] "i"(Step), [first] "w"(first), [second] "w"(second));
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
  static NNC_INLINE void add(Ints (&sums)[2], int8x16_t x, Bits first, Bits second) {
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums[0]) : "w"(first), "w"(x), "i"(Step));
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums[1]) : "w"(second), "w"(x), "i"(Step));
  }
};
#endif

}  // namespace
}  // namespace nnc
