// Nothing but multiply-adds on registers: what one core can do at best, for profiles to compare layers with.
//
// Geometry: steps, and chains, a constant. Input and output are one vector.
#pragma once

#include "kernels/args.h"
#include "simd/vector.h"

namespace nnc {
namespace {

template <class Geometry>
struct Peak {
  Geometry g;

  constexpr int items() const { return 1; }

  void run(const Args& args, int, int) const {
    const Floats x = load(args.input()), half = splat(0.5f);
    Floats chains[Geometry::chains];
    NNC_UNROLL for (int c = 0; c < Geometry::chains; ++c) chains[c] = x + splat(float(c));
    NNC_ROLLED for (int step = 0; step < g.steps; ++step) {
      NNC_UNROLL for (int c = 0; c < Geometry::chains; ++c) chains[c] = mul_add(chains[c], half, half);
    }
    Floats total = x;
    NNC_UNROLL for (int c = 0; c < Geometry::chains; ++c) total += chains[c];
    store(args.output(), total);
  }
};

}  // namespace
}  // namespace nnc
