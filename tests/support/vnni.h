// VNNI's products by their definitions, for processors that lack it. All else about its kernels is the real thing.
#pragma once

#include "simd/integers/vnni.h"

namespace nnc {
namespace {

struct SpelledVnniPairProduct : PairProduct {};

struct SpelledVnniQuadProduct : VnniQuadProduct {
  static NNC_INLINE Ints add(Ints sums, Ints x, Ints weights) {
    const Shorts unsigned_bytes = Shorts(x), signed_bytes = Shorts(weights);
    sums = add_pair_products(sums, unsigned_bytes & 255, signed_bytes * 256 >> 8);
    return add_pair_products(sums, unsigned_bytes >> 8 & 255, signed_bytes >> 8);
  }
};

}  // namespace
}  // namespace nnc
