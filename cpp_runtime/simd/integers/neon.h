// Integers in NEON, on armv7 and aarch64. simd/integers.h describes what an instruction set provides.
#pragma once

#include "simd/integers/words.h"

namespace nnc {
namespace {

using Ints = int32x4_t;
using Shorts = int16x8_t;

NNC_INLINE Floats to_floats(Ints x) { return bit_cast<Floats>(vcvtq_f32_s32(x)); }
NNC_INLINE Ints round_and_add(Floats x, Ints offset) {
#if defined(__aarch64__)
  return vqaddq_s32(vcvtnq_s32_f32(x), offset);
#else
  asm("" : "+w"(x.lanes));  // A product must be rounded before the sum, not fused with it.
  return vqsubq_s32(bit_cast<Ints>(x + splat(kRounder)), kRounderBits - offset);
#endif
}

NNC_INLINE Ints load_first(const int32_t* from, int count) {
  return Ints{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
NNC_INLINE void store_first(int32_t* to, Ints x, int count) {
  if (count & 2) vst1_s32(to, vget_low_s32(x));
  if (count & 1) to[count - 1] = count & 2 ? x[2] : x[0];
}

template <class Byte>
NNC_INLINE Shorts load_shorts(const Byte* from, int count) {
  const uint8_t* const bytes = reinterpret_cast<const uint8_t*>(from);
  const uint8x8_t x = count >= 8   ? vld1_u8(bytes)
                      : count == 4 ? uint8x8_t(vdup_n_u32(read_as<uint32_t>(bytes)))
                                   : vcreate_u8(load_word(bytes, count));
  return kIsSigned<Byte> ? vmovl_s8(int8x8_t(x)) : Shorts(vmovl_u8(x));
}
template <class Byte>
NNC_INLINE Ints load_ints(const Byte* from, int count) {
  return vmovl_s16(vget_low_s16(load_shorts(from, least(count, 4))));
}
template <class Byte>
NNC_INLINE uint8x8_t to_bytes(Ints a, Ints b) {
  const Shorts both = vcombine_s16(vqmovn_s32(a), vqmovn_s32(b));
  return kIsSigned<Byte> ? uint8x8_t(vqmovn_s16(both)) : vqmovun_s16(both);
}
NNC_INLINE void store_halves(void* to, uint8x8_t low, uint8x8_t high, int count) {
  const auto store = [](uint8_t* bytes, uint8x8_t half, int count) NNC_INLINE_LAMBDA {
    if (count >= 8) return vst1_u8(bytes, half);
    if (count == 4) return write_as(bytes, uint32x2_t(half)[0]);
    store_word(bytes, bit_cast<uint64_t>(half), count);
  };
  uint8_t* const bytes = static_cast<uint8_t*>(to);
  if (count >= 16) return vst1q_u8(bytes, vcombine_u8(low, high));
  store(bytes, low, count);
  if (count > 8) store(bytes + 8, high, count - 8);
}
template <class Byte>
NNC_INLINE void store_bytes(Byte* to, const Ints (&x)[4], int count) {
  store_halves(to, to_bytes<Byte>(x[0], x[1]), to_bytes<Byte>(x[2], x[3]), count);
}
NNC_INLINE Ints look_up(const uint8_t* table, Ints index) {
  index &= 255;
  return Ints{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

#define NNC_SHUFFLES_BYTES
NNC_INLINE void shuffle_chunk(void* to, const void* from, const void* order) {
  const uint8x16_t x = vld1q_u8(static_cast<const uint8_t*>(from)), by = vld1q_u8(static_cast<const uint8_t*>(order));
#if defined(__aarch64__)
  const uint8x16_t shuffled = vqtbl1q_u8(x, by);
#else
  const uint8x8x2_t halves = {{vget_low_u8(x), vget_high_u8(x)}};
  const uint8x16_t shuffled = vcombine_u8(vtbl2_u8(halves, vget_low_u8(by)), vtbl2_u8(halves, vget_high_u8(by)));
#endif
  vst1q_u8(static_cast<uint8_t*>(to), shuffled);
}

#if defined(__aarch64__)
#define NNC_LOOKS_UP_BYTES
template <class Index, class Byte>
NNC_INLINE void store_entries(Byte* to, const uint8_t* table, const Ints (&x)[4], int count) {
  const uint8x16_t index = vcombine_u8(to_bytes<Index>(x[0], x[1]), to_bytes<Index>(x[2], x[3]));
  const auto quarter = [](const uint8_t* from) NNC_INLINE_LAMBDA {  // Older versions of g++ lack vld1q_u8_x4.
    return uint8x16x4_t{{vld1q_u8(from), vld1q_u8(from + 16), vld1q_u8(from + 32), vld1q_u8(from + 48)}};
  };
  uint8x16_t entries = vqtbl4q_u8(quarter(table), index);
  NNC_UNROLL for (int first = 64; first < 256; first += 64) {
    entries = vqtbx4q_u8(entries, quarter(table + first), index - uint8_t(first));
  }
  entries ^= uint8_t(kLowest<Byte>);
  store_halves(to, vget_low_u8(entries), vget_high_u8(entries), count);
}
#endif

// NEON widens half a vector at a time. So in both products a vector of weights has the first half of each column's
// factors, and then the second half.
struct PairProduct {
  using Factor = int16_t;
  using Weight = int16_t;
  using Sum = int32_t;

  static NNC_INLINE int16x4_t spread(const Factor* pair) { return int16x4_t(vdup_n_u32(read_as<uint32_t>(pair))); }
  static NNC_INLINE Shorts load(const Weight* weights) { return vld1q_s16(weights); }
  static NNC_INLINE Ints add(Ints sums, int16x4_t x, Shorts weights) {
    return vmlal_lane_s16(vmlal_lane_s16(sums, vget_low_s16(weights), x, 0), vget_high_s16(weights), x, 1);
  }
};

// Two products are summed in 16 bits, which holds them as long as no weight is -128.
struct QuadProduct {
  using Factor = int8_t;
  using Weight = int8_t;
  using Sum = int32_t;

  static NNC_INLINE int8x8x2_t spread(const Factor* quad) {
    return {{int8x8_t(vdup_n_u16(read_as<uint16_t>(quad))), int8x8_t(vdup_n_u16(read_as<uint16_t>(quad + 2)))}};
  }
  static NNC_INLINE int8x16_t load(const Weight* weights) { return vld1q_s8(weights); }
  static NNC_INLINE Ints add(Ints sums, int8x8x2_t x, int8x16_t weights) {
    return vpadalq_s16(sums, vmlal_s8(vmull_s8(vget_low_s8(weights), x.val[0]), vget_high_s8(weights), x.val[1]));
  }
};

template <class Pairs>
struct ChannelProduct {
  static NNC_INLINE void add(Ints (&sums)[2], Shorts x, Shorts weights) {
    sums[0] = vmlal_s16(sums[0], vget_low_s16(x), vget_low_s16(weights));
    sums[1] = vmlal_s16(sums[1], vget_high_s16(x), vget_high_s16(weights));
  }
  static NNC_INLINE void put_in_order(Ints (&)[2]) {}
};

}  // namespace
}  // namespace nnc
