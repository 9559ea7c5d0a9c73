// An elementwise formula over broadcast operands, on a Walk. The output may be one of the operands.
#pragma once

#include "kernels/walk.h"
#include "simd/vector_math.h"  // For the formulas.

namespace nnc {
namespace {

// On floats, a vector at a time. Along a row every stride is 1, or 0 for an operand.
template <class Geometry, class Formula>
struct Map {
  Geometry g;

  constexpr int items() const { return Walk<Geometry>{g}.items(); }
  constexpr size_t scratch_bytes() const { return 0; }

  void run(const Args& args, int begin, int end) const {
    const Walk<Geometry> walk{g};
    for (int item = begin; item < end; ++item) {
      float* const out = args.output() + walk.offset(item, 0);
      const float* in[Formula::arity];
      NNC_UNROLL for (int k = 0; k < Formula::arity; ++k) in[k] = args.input(k) + walk.offset(item, k + 1);
      walk.with_size(item, [&](int rows, int columns) NNC_INLINE_LAMBDA {
        for (int row = 0; row < rows; ++row) {
          for_each_vector(columns, [&](int column, int count) NNC_INLINE_LAMBDA {
            Floats operands[Formula::arity];
            NNC_UNROLL for (int k = 0; k < Formula::arity; ++k) {
              const float* const line = in[k] + row * walk.row_stride(k + 1);
              operands[k] = walk.column_stride(k + 1) ? load(line + column, count) : splat(*line);
            }
            store(out + row * walk.row_stride(0) + column, Formula::apply(operands), count);
          });
        }
      });
    }
  }
};

// On any types, an element at a time. Here the formula is `Out apply(In...)`.
template <class Geometry, class Formula, class Out, class... In>
struct ScalarMap {
  Geometry g;

  constexpr int items() const { return Walk<Geometry>{g}.items(); }
  constexpr size_t scratch_bytes() const { return 0; }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin; item < end; ++item) block(args, item);
  }

  // Recurses until `Index` has counted the operands.
  template <int... Index>
  NNC_INLINE void block(const Args& args, int item) const {
    if constexpr (sizeof...(Index) < sizeof...(In)) {
      block<Index..., sizeof...(Index)>(args, item);
    } else {
      const Walk<Geometry> walk{g};
      Out* const out = args.output<Out>() + walk.offset(item, 0);
      const void* const in[] = {args.input<In>(Index) + walk.offset(item, Index + 1)...};
      walk.with_size(item, [&](int rows, int columns) NNC_INLINE_LAMBDA {
        for (int row = 0; row < rows; ++row) {
          NNC_INDEPENDENT for (int column = 0; column < columns; ++column) {
            const auto at = [&](int k) { return row * walk.row_stride(k) + column * walk.column_stride(k); };
            out[at(0)] = Formula::apply(static_cast<const In*>(in[Index])[at(Index + 1)]...);
          }
        }
      });
    }
  }
};

}  // namespace
}  // namespace nnc
