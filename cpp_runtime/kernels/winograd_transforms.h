// The one-dimensional transforms of Winograd convolution, unrolled from their constant matrices.
//
// A Transform has `inputs`, `points`, `outputs`, and the matrices `to_points` and `from_points`. Its first 2 * `pairs`
// points are +p and -p. Their coefficients differ only in some signs, so each pair shares its multiplications.
#pragma once

#include "simd/vector.h"

namespace nnc {
namespace {

// The sum of factor(i) * x[i]. Factors that are constant zeros cost nothing, and one that is 1 starts the sum.
template <int Count, class Factor>
NNC_INLINE Floats combination(const Floats (&x)[Count], Factor factor) {
  int unit = -1;
  NNC_UNROLL for (int i = 0; i < Count; ++i) unit = factor(i) == 1 ? i : unit;
  Floats sum = splat(0);
  NNC_UNROLL for (int i = 0; i < Count; ++i) sum = i == unit ? x[i] : sum;
  bool started = unit >= 0;
  NNC_UNROLL for (int i = 0; i < Count; ++i) {
    if (i == unit || factor(i) == 0) continue;
    sum = started ? mul_add(splat(factor(i)), x[i], sum) : splat(factor(i)) * x[i];
    started = true;
  }
  return sum;
}

template <class Transform, class Read, class Write>
NNC_INLINE void to_points(Read read, Write write) {
  constexpr auto& kRows = Transform::to_points;
  Floats x[Transform::inputs];
  NNC_UNROLL for (int i = 0; i < Transform::inputs; ++i) x[i] = read(i);
  NNC_UNROLL for (int p = 0; p < 2 * Transform::pairs; p += 2) {
    const Floats even = combination(x, [&](int i) NNC_INLINE_LAMBDA { return (kRows[p][i] + kRows[p + 1][i]) / 2; });
    if constexpr (Transform::inputs == 3) {  // The odd part is one term, which needs no multiplication of its own.
      if (kRows[p][0] == kRows[p + 1][0] && kRows[p][2] == kRows[p + 1][2]) {
        write(p, mul_add(splat(kRows[p][1]), x[1], even));
        write(p + 1, mul_add(splat(kRows[p][1]), -x[1], even));
        continue;
      }
    }
    const Floats odd = combination(x, [&](int i) NNC_INLINE_LAMBDA { return (kRows[p][i] - kRows[p + 1][i]) / 2; });
    write(p, even + odd);
    write(p + 1, even - odd);
  }
  NNC_UNROLL for (int p = 2 * Transform::pairs; p < Transform::points; ++p) {
    write(p, combination(x, [&](int i) NNC_INLINE_LAMBDA { return kRows[p][i]; }));
  }
}

template <class Transform, class Read, class Write>
NNC_INLINE void from_points(Read read, Write write) {
  constexpr auto& kRows = Transform::from_points;
  Floats x[Transform::points];
  NNC_UNROLL for (int p = 0; p < Transform::points; ++p) x[p] = read(p);
  NNC_UNROLL for (int p = 0; p < 2 * Transform::pairs; p += 2) {
    const Floats sum = x[p] + x[p + 1];
    x[p + 1] = x[p] - x[p + 1];
    x[p] = sum;
  }
  NNC_UNROLL for (int k = 0; k < Transform::outputs; ++k) {
    write(k, combination(x, [&](int p) NNC_INLINE_LAMBDA {
            if (p >= 2 * Transform::pairs) return kRows[k][p];
            return (p % 2 ? kRows[k][p - 1] - kRows[k][p] : kRows[k][p] + kRows[k][p + 1]) / 2;
          }));
  }
}

}  // namespace
}  // namespace nnc
