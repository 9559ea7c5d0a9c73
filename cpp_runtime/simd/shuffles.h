// Moving elements between lanes, on any instruction set. The compiler finds the instructions.
#pragma once

#include "simd/integers.h"

namespace nnc {
namespace {

template <class Function>
NNC_INLINE Ints ints_by_lane(Function value_of) {
  int32_t lanes[kLanes];
  NNC_UNROLL for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = value_of(lane);
  return read_as<Ints>(lanes);
}

template <class Vector>
NNC_INLINE Vector permuted(Vector x, [[maybe_unused]] Vector from) {
  if constexpr (sizeof x == sizeof(int32_t)) {
    return x;
  } else {
#if defined(__clang__)
    Vector result = x;
    NNC_UNROLL for (int lane = 0; lane < kLanes; ++lane) result[lane] = x[from[lane]];
    return result;
#else
    return __builtin_shuffle(x, from);
#endif
  }
}

// Afterwards the vectors, one after the other, hold lane 0 of each, then lane 1 of each, and so on.
template <int Count>
NNC_INLINE void interleave(Floats (&x)[Count]) {
  static_assert(Count == 1 || Count == 3 || Count == 4);
  if constexpr (Count == 4) {
    NNC_UNROLL for (int round = 0; round < 2; ++round) {
      const Floats a = x[0], b = x[1], c = x[2], d = x[3];
      x[0] = zip_low(a, c), x[1] = zip_high(a, c), x[2] = zip_low(b, d), x[3] = zip_high(b, d);
    }
  } else if constexpr (Count == 3) {
    // No two elements of a channel end in the same lane. So each channel is permuted once, and the rest is selecting.
    constexpr int kThird = kLanes % 3 == 1 ? (2 * kLanes + 1) / 3 : (kLanes + 1) / 3;  // 1/3 modulo kLanes.
    Ints placed[3];
    NNC_UNROLL for (int c = 0; c < 3; ++c) {
      const Ints from =
          ints_by_lane([&](int lane) NNC_INLINE_LAMBDA { return (lane + 3 * kLanes - c) * kThird % kLanes; });
      placed[c] = permuted(bit_cast<Ints>(x[c]), from);
    }
    NNC_UNROLL for (int v = 0; v < 3; ++v) {
      const Ints channel = ints_by_lane([&](int lane) NNC_INLINE_LAMBDA { return (v * kLanes + lane) % 3; });
      x[v] = bit_cast<Floats>(channel == 0 ? placed[0] : channel == 1 ? placed[1] : placed[2]);
    }
  }
}

}  // namespace
}  // namespace nnc
