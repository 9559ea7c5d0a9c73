// An elementwise formula over broadcast operands, on a Walk. The output may be one of the operands.
#pragma once

#include "kernels/elements.h"
#include "kernels/walk.h"
#include "simd/scalar_math.h"

namespace nnc {
namespace {

// A vector at a time. Along a row every stride is 1, or 0 for an operand.
template <class Geometry, class Formula>
struct Map {
  using Types = Elements<Formula>;
  using Result = typename Types::Result;
  static constexpr int kLanes = kLanesOf<Result>, kVectors = Types::kPerStore;

  Geometry g;

  constexpr int items() const { return Walk<Geometry>{g}.items(); }

  NNC_INLINE void run(const Args& args, int begin, int end) const {
    const Walk<Geometry> walk{g};
    for (int item = begin; item < end; ++item) {
      Result* const out = args.output<Result>() + walk.offset(item, 0);
      const char* in[Formula::arity];
      NNC_UNROLL for (int k = 0; k < Formula::arity; ++k) {
        in[k] = args.input<char>(k) + walk.offset(item, k + 1) * Types::size(k);
      }
      walk.with_size(item, [&](int rows, int columns) NNC_INLINE_LAMBDA {
        for (int row = 0; row < rows; ++row) {
          const auto apply = [&](int column, int count) NNC_INLINE_LAMBDA {
            typename Types::Lanes operands[Formula::arity];
            NNC_UNROLL for (int k = 0; k < Formula::arity; ++k) {
              const char* const line = in[k] + row * walk.row_stride(k + 1) * Types::size(k);
              operands[k] = walk.column_stride(k + 1) ? Types::read(k, line + column * Types::size(k), count)
                                                      : Types::repeat(k, line);
            }
            return Formula::apply(operands);
          };
          for_each_vector<kVectors * kLanes>(columns, [&](int column, int count) NNC_INLINE_LAMBDA {
            decltype(apply(0, 0)) results[kVectors] = {};
            NNC_UNROLL for (int v = 0; v < kVectors; ++v) {
              if (v * kLanes < count) results[v] = apply(column + v * kLanes, count - v * kLanes);
            }
            store_all(out + row * walk.row_stride(0) + column, results, count);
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

  NNC_INLINE void run(const Args& args, int begin, int end) const {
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

// Checks that no integer is divided by zero. The Walk is over the divisors, or else the bases and the exponents.
template <class Geometry, class T, bool is_power>
struct NoZeroDivisor {
  Geometry g;

  bool holds(const Args& args) const {
    const Walk<Geometry> walk{g};
    int failures = 0;
    for (int item = 0; item < walk.items() && !failures; ++item) {
      const T* const in[] = {args.input<T>(0) + walk.offset(item, 0),
                             args.input<T>(is_power) + walk.offset(item, is_power)};
      walk.with_size(item, [&](int rows, int columns) NNC_INLINE_LAMBDA {
        for (int row = 0; row < rows; ++row) {
          for (int column = 0; column < columns; ++column) {
            const auto at = [&](int k) { return in[k][row * walk.row_stride(k) + column * walk.column_stride(k)]; };
            failures += at(0) == 0 && (!is_power || scalar::negative(at(1)));
          }
        }
      });
    }
    return !failures;
  }
};

}  // namespace
}  // namespace nnc
