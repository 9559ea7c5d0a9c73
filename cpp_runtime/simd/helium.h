// Helium (MVE) with floats, as in the Cortex-M55. vector.h and integers.h describe what an instruction set provides.
//
// This unit flushes denormals to zero. Its "less" is true of a NaN, which g++ and LLVM overlook. So Floats is a class
// here, whose comparisons are all by "greater". They hide their left side, or LLVM would turn some of them round.
#pragma once

#include <arm_mve.h>

#include "simd/float_class.h"
#include "simd/integers/words.h"

namespace nnc {
namespace {

constexpr int kLanes = 4;
constexpr bool kMultipliesByLane = false;
using Bits = uint32x4_t;

struct __attribute__((may_alias)) UnalignedFloats {
  float lanes[kLanes];

  NNC_INLINE operator Floats() const { return {vldrwq_f32(lanes)}; }
  NNC_INLINE void operator=(Floats x) { vstrwq_f32(lanes, x.lanes); }
};

// As a plain number it would also pass for the condition of a ?:, and choose all lanes at once.
struct Predicate {
  mve_pred16_t bits;
};

NNC_INLINE Predicate operator&(Predicate a, Predicate b) { return {mve_pred16_t(a.bits & b.bits)}; }
NNC_INLINE Predicate operator|(Predicate a, Predicate b) { return {mve_pred16_t(a.bits | b.bits)}; }

NNC_INLINE Predicate operator==(Floats a, Floats b) { return {vcmpeqq_f32(unmerged(a.lanes), b.lanes)}; }
NNC_INLINE Predicate operator>(Floats a, Floats b) { return {vcmpgtq_f32(unmerged(a.lanes), b.lanes)}; }
NNC_INLINE Predicate operator<(Floats a, Floats b) { return b > a; }
NNC_INLINE Predicate operator<=(Floats a, Floats b) { return {vcmpgeq_f32(unmerged(b.lanes), a.lanes)}; }
NNC_INLINE Floats where(Predicate mask, Floats a, Floats b) { return {vpselq_f32(a.lanes, b.lanes, mask.bits)}; }

NNC_INLINE Floats load_first(const float* from, int count) { return {vldrwq_z_f32(from, vctp32q(count))}; }
NNC_INLINE void store_first(float* to, Floats x, int count) { vstrwq_p_f32(to, x.lanes, vctp32q(count)); }
NNC_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return {vfmaq_f32(c.lanes, a.lanes, b.lanes)}; }
// The unit's own maximum and minimum drop a NaN.
NNC_INLINE Floats at_least(Floats x, Floats bound) { return where(x < bound, bound, x); }
NNC_INLINE Floats at_most(Floats x, Floats bound) { return where(x > bound, bound, x); }
NNC_INLINE Floats zip_low(Floats a, Floats b) { return {float32x4_t{a[0], b[0], a[1], b[1]}}; }
NNC_INLINE Floats zip_high(Floats a, Floats b) { return {float32x4_t{a[2], b[2], a[3], b[3]}}; }

using Ints = int32x4_t;
using Shorts = int16x8_t;

NNC_INLINE Floats to_floats(Ints x) { return {unmerged(vcvtq_f32_s32(x))}; }
NNC_INLINE Ints round_and_add(Floats x, Ints offset) { return vqaddq_s32(vcvtnq_s32_f32(x.lanes), offset); }

NNC_INLINE Ints load_first(const int32_t* from, int count) { return vldrwq_z_s32(from, vctp32q(count)); }
NNC_INLINE void store_first(int32_t* to, Ints x, int count) { vstrwq_p_s32(to, x, vctp32q(count)); }

NNC_INLINE Ints load_ints(const int8_t* from, int count) {
  return count >= 4 ? vldrbq_s32(from) : vldrbq_z_s32(from, vctp32q(count));
}
NNC_INLINE Ints load_ints(const uint8_t* from, int count) {
  return Ints(count >= 4 ? vldrbq_u32(from) : vldrbq_z_u32(from, vctp32q(count)));
}
NNC_INLINE Ints load_ints(const int16_t* from, int count) {
  return count >= 4 ? vldrhq_s32(from) : vldrhq_z_s32(from, vctp32q(count));
}
NNC_INLINE Shorts load_shorts(const int8_t* from, int count) {
  return count >= 8 ? vldrbq_s16(from) : vldrbq_z_s16(from, vctp16q(count));
}
NNC_INLINE Shorts load_shorts(const uint8_t* from, int count) {
  return Shorts(count >= 8 ? vldrbq_u16(from) : vldrbq_z_u16(from, vctp16q(count)));
}

// Saturates each lane into its low byte. Given the intrinsics, g++ would copy the register before each step.
template <class Byte>
NNC_INLINE Bits narrowed(Ints x) {
#if defined(__clang__)
  const Shorts shorts = vqmovnbq_s32(Shorts(x), x);
  return kIsSigned<Byte> ? Bits(vqmovnbq_s16(int8x16_t(shorts), shorts))
                         : Bits(vqmovunbq_s16(uint8x16_t(shorts), shorts));
#else
  if (kIsSigned<Byte>) asm("vqmovnb.s32 %q0, %q0\n\tvqmovnb.s16 %q0, %q0" : "+w"(x));
  if (!kIsSigned<Byte>) asm("vqmovnb.s32 %q0, %q0\n\tvqmovunb.s16 %q0, %q0" : "+w"(x));
  return Bits(x);
#endif
}
template <class Byte>
NNC_INLINE void store_bytes(Byte* to, const Ints (&x)[4], int count) {
  NNC_UNROLL for (int v = 0; v < 4; ++v) {
    const int rest = count - v * kLanes;
    if (rest <= 0) continue;
    const Bits bytes = narrowed<Byte>(x[v]);
    uint8_t* const at = reinterpret_cast<uint8_t*>(to) + v * kLanes;
    rest >= kLanes ? vstrbq_u32(at, bytes) : vstrbq_p_u32(at, bytes, vctp32q(rest));
  }
}
NNC_INLINE Ints look_up(const uint8_t* table, Ints index) {
  return Ints(vldrbq_gather_offset_u32(table, Bits(index) & 255));
}

NNC_INLINE Ints add_pair_products(Ints sums, Shorts a, Shorts b) {
  return Ints(Bits(sums) + Bits(vmullbq_int_s16(a, b)) + Bits(vmulltq_int_s16(a, b)));
}

}  // namespace
}  // namespace nnc

#include "simd/helium_product.h"
#include "simd/integers/adjacent_pairs.h"
