// Plain loops, for the element types that have no vector kernel. A work item is one element of the output.
#pragma once

#include "kernels/args.h"
#include "simd/scalar_math.h"

namespace nnc {
namespace {

// Geometry and Combine as for Reduce in lines.h.
template <class Geometry, class Combine, class T>
struct PlainReduce {
  Geometry g;

  constexpr int items() const { return g.outer * g.inner; }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin; item < end; ++item) {
      const T* const line = args.input<T>() + ptrdiff_t(item / g.inner) * g.extent * g.inner + item % g.inner;
      T total = Combine::identity();
      for (int i = 0; i < g.extent; ++i) total = Combine::apply(total, line[i * g.inner]);
      if constexpr (kIsFloat<T>) total /= T(g.divisor);
      args.output<T>()[item] = total;
    }
  }
};

// Geometry: outer, extent, inner; `largest`, or else smallest; `last`, or else first, among equals.
template <class Geometry, class T>
struct ArgReduce {
  Geometry g;

  constexpr int items() const { return g.outer * g.inner; }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin; item < end; ++item) {
      const T* const line = args.input<T>() + ptrdiff_t(item / g.inner) * g.extent * g.inner + item % g.inner;
      int best = g.last ? g.extent - 1 : 0;
      T extreme = line[best * g.inner];
      for (int k = 1; k < g.extent && extreme == extreme; ++k) {
        const int i = g.last ? g.extent - 1 - k : k;
        const T x = line[i * g.inner];
        if (!(g.largest ? x <= extreme : x >= extreme)) best = i, extreme = x;
      }
      args.output<int64_t>()[item] = best;
    }
  }
};

}  // namespace
}  // namespace nnc
