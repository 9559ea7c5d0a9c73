// Rotary embeddings. nnc/ops/attention.py has their meaning. A work item is one head at one position.
//
// Geometry: batch, heads, positions, depth, turned (how much of the depth rotates), is_interleaved, and
// strides[tensor][4] and starts[tensor] in elements, where tensor 0 is the output. Every last axis has the stride 1.
#pragma once

#include "kernels/args.h"
#include "simd/vector.h"

namespace nnc {
namespace {

template <class Geometry>
struct Rotary {
  Geometry g;

  constexpr int items() const { return g.batch * g.heads * g.positions; }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin; item < end; ++item) {
      const ptrdiff_t position = item % g.positions, head = item / g.positions % g.heads;
      const ptrdiff_t sequence = item / g.positions / g.heads;
      const auto offset = [&](int tensor) NNC_INLINE_LAMBDA {
        const auto& strides = g.strides[tensor];
        return g.starts[tensor] + sequence * strides[0] + head * strides[1] + position * strides[2];
      };
      float* const y = args.output() + offset(0);
      const float *const x = args.input(0) + offset(1), *const cos = args.input(1) + offset(2),
                         *const sin = args.input(2) + offset(3);
      if (g.is_interleaved) {
        NNC_INDEPENDENT for (int i = 0; i < g.turned; i += 2) {
          y[i] = x[i] * cos[i] - x[i + 1] * sin[i];
          y[i + 1] = x[i + 1] * cos[i + 1] + x[i] * sin[i + 1];
        }
      } else {
        for_each_vector(g.turned / 2, [&](int i, int n) NNC_INLINE_LAMBDA {
          const int j = i + g.turned / 2;
          const Floats a = load(x + i, n), b = load(x + j, n);
          store(y + i, mul_add(a, load(cos + i, n), -b * load(sin + i, n)), n);
          store(y + j, mul_add(b, load(cos + j, n), a * load(sin + j, n)), n);
        });
      }
      copy_floats(y + g.turned, x + g.turned, g.depth - g.turned);
    }
  }
};

}  // namespace
}  // namespace nnc
