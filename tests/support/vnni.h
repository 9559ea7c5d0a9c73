// VNNI's products by their definitions, for processors that lack it. All else about its kernels is the real thing.
#pragma once

#include "simd/integers/vnni.h"

namespace nnc {
namespace {

struct SpelledVnniPairProduct : PairProduct {};

struct SpelledVnniQuadProduct : VnniQuadProduct {
  static NNC_INLINE Ints add(Ints sums, Ints x, Ints weights) {
    for (int shift = 0; shift < 32; shift += 8) {
      sums = mul_add(x >> shift & 255, Ints(Bits(weights) << (24 - shift)) >> 24, sums);
    }
    return sums;
  }
};

}  // namespace
}  // namespace nnc
