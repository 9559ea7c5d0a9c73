// NEON on armv7. vector.h describes what an instruction set provides.
//
// This unit flushes denormals to zero, and for that reason g++ computes its own operators on vectors of floats a lane
// at a time. So Floats is a class here, whose operators are the intrinsics.
#pragma once

#include <arm_neon.h>

#include "simd/float_class.h"

namespace nnc {
namespace {

constexpr int kLanes = 4;
constexpr bool kMultipliesByLane = true;
using Bits = uint32x4_t;

struct __attribute__((may_alias)) UnalignedFloats {
  float lanes[kLanes];

  NNC_INLINE operator Floats() const { return {vld1q_f32(lanes)}; }
  NNC_INLINE void operator=(Floats x) { vst1q_f32(lanes, x.lanes); }
};

NNC_INLINE int32x4_t operator==(Floats a, Floats b) { return int32x4_t(vceqq_f32(a.lanes, b.lanes)); }
NNC_INLINE int32x4_t operator<(Floats a, Floats b) { return int32x4_t(vcltq_f32(a.lanes, b.lanes)); }
NNC_INLINE int32x4_t operator<=(Floats a, Floats b) { return int32x4_t(vcleq_f32(a.lanes, b.lanes)); }
NNC_INLINE int32x4_t operator>(Floats a, Floats b) { return b < a; }
NNC_INLINE Floats where(int32x4_t mask, Floats a, Floats b) { return {vbslq_f32(Bits(mask), a.lanes, b.lanes)}; }

NNC_INLINE Floats mul_add_lane(Floats a, Floats b, int lane, Floats c) {
  const float32x2_t half = lane < 2 ? vget_low_f32(b.lanes) : vget_high_f32(b.lanes);
  return {lane % 2 ? vmlaq_lane_f32(c.lanes, a.lanes, half, 1) : vmlaq_lane_f32(c.lanes, a.lanes, half, 0)};
}
NNC_INLINE Floats load_first(const float* from, int count) {
  return {float32x4_t{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0}};
}
NNC_INLINE void store_first(float* to, Floats x, int count) {
  if (count & 2) vst1_f32(to, vget_low_f32(x.lanes));
  if (count & 1) to[count - 1] = count & 2 ? x[2] : x[0];
}
NNC_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return {vmlaq_f32(c.lanes, a.lanes, b.lanes)}; }
NNC_INLINE Floats at_least(Floats x, Floats bound) { return {vmaxq_f32(x.lanes, bound.lanes)}; }
NNC_INLINE Floats at_most(Floats x, Floats bound) { return {vminq_f32(x.lanes, bound.lanes)}; }
NNC_INLINE Floats zip_low(Floats a, Floats b) { return {vzipq_f32(a.lanes, b.lanes).val[0]}; }
NNC_INLINE Floats zip_high(Floats a, Floats b) { return {vzipq_f32(a.lanes, b.lanes).val[1]}; }

}  // namespace
}  // namespace nnc

#include "simd/integers/neon.h"
#include "simd/neon32_product.h"
