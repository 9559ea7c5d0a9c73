// Gather from a table that a dense layer has packed as its weights: a row of the table is a column of a panel.
// Input 0 holds the indices, which must have passed IndicesInRange. Geometry: extent, inner, count.
#pragma once

#include "kernels/args.h"
#include "kernels/gemm.h"

namespace nnc {
namespace {

template <class Geometry, class Tile, class Index>
struct GatherPacked {
  Geometry g;

  constexpr int items() const { return g.count; }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin; item < end; ++item) {
      const ptrdiff_t index = ptrdiff_t(args.input<Index>()[item]), row = index < 0 ? index + g.extent : index;
      const ptrdiff_t first = row - row % Tile::kWidth;
      const int width = first + Tile::kWidth < g.extent ? Tile::kWidth : Tile::kLastWidth;
      const float* from = static_cast<const float*>(args.parameters) + first * (1 + g.inner) + (row - first);
      float* const to = args.output() + ptrdiff_t(item) * g.inner;
      for (int k = 0; k < g.inner; ++k) to[k] = *(from += width);  // The panel starts with its bias.
    }
  }
};

}  // namespace
}  // namespace nnc
