// A walk over the indices of a tensor, for kernels that read and write at strides. A work item is a block of the
// last two axes.
//
// Geometry: rank (2 or more), shape[rank], block_rows, block_columns, and strides[tensor][rank] and starts[tensor] in
// elements, where tensor 0 is the output. An array with one run-time element is not static, so the kernels inline
// their `run` into where the geometry is made, and its other elements become constants again.
#pragma once

#include "kernels/args.h"
#include "simd/common.h"

namespace nnc {
namespace {

template <class Geometry>
struct Walk {
  const Geometry& g;

  constexpr int rows() const { return g.shape[g.rank - 2]; }
  constexpr int columns() const { return g.shape[g.rank - 1]; }
  constexpr ptrdiff_t row_stride(int tensor) const { return g.strides[tensor][g.rank - 2]; }
  constexpr ptrdiff_t column_stride(int tensor) const { return g.strides[tensor][g.rank - 1]; }
  constexpr int blocks_down() const { return divide_up(rows(), g.block_rows); }
  constexpr int blocks_across() const { return divide_up(columns(), g.block_columns); }

  constexpr int items() const {
    int count = blocks_down() * blocks_across();
    for (int axis = 0; axis < g.rank - 2; ++axis) count *= g.shape[axis];
    return count;
  }

  // Where one item's block starts in one tensor.
  NNC_INLINE ptrdiff_t offset(int item, int tensor) const {
    ptrdiff_t sum =
        g.starts[tensor] + first_row(item) * row_stride(tensor) + first_column(item) * column_stride(tensor);
    item /= blocks_down() * blocks_across();
    NNC_UNROLL for (int axis = g.rank - 3; axis >= 0; --axis) {
      sum += ptrdiff_t(item % g.shape[axis]) * g.strides[tensor][axis];
      item /= g.shape[axis];
    }
    return sum;
  }

  constexpr int first_row(int item) const { return item / blocks_across() % blocks_down() * g.block_rows; }
  constexpr int first_column(int item) const { return item % blocks_across() * g.block_columns; }

  // Calls body(rows, columns) with the block's size. `columns` is one of two constants, if the geometry is static.
  template <class Body>
  NNC_INLINE void with_size(int item, Body body) const {
    const int height = least(g.block_rows, rows() - first_row(item)), rest = columns() % g.block_columns;
    if (rest != 0 && first_column(item) + rest == columns()) return body(height, rest);
    body(height, g.block_columns);
  }
};

}  // namespace
}  // namespace nnc
