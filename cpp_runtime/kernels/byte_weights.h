// Float convolutions whose weights are whole numbers, stored as bytes. Each block of pixels widens them in scratch.
#pragma once

#include "kernels/arithmetic.h"

namespace nnc {
namespace {

// The geometry has weight_zero, which was added to the weights to fit them into bytes.
template <bool SumsInBlocks>
struct ByteWeightArithmetic : FloatArithmetic {
  using Stored = int8_t;
  static constexpr bool kWidensWeights = true;
  static constexpr bool kSumsInBlocks = SumsInBlocks;

  static NNC_INLINE void widen(float* to, const int8_t* from, int length, int zero) {
    NNC_UNROLL_SHORT for (int i = 0; i < length; i += kLanes) store(to + i, to_floats(load(from + i) - zero));
  }
};

}  // namespace
}  // namespace nnc
