// What convolutions and matrix products share: their inner loops, and the type that they sum in.
#pragma once

#include "kernels/sum_limits.h"
#include "operators/numbers.h"

namespace nnc::rt {

// What blocks of a long sum are added up in: doubles for reals.
template <class T>
struct Widened {
  using Type = T;
};
template <>
struct Widened<float> {
  using Type = double;
};
template <class T>
using Total = typename Widened<T>::Type;

// sums[r] += dot(x, rows + r * stride), for r < count.
template <class T>
NNC_NOINLINE void add_products(T* sums, const T* x, const T* rows, int stride, int count, int depth) {
  typedef T Lanes __attribute__((vector_size(16)));
  constexpr int kLanes = sizeof(Lanes) / sizeof(T), kRows = 4;
  const auto lanes_at = [](const T* first) {
    Lanes lanes;
    memcpy(&lanes, first, sizeof lanes);
    return lanes;
  };
  const int whole = depth - depth % kLanes;
  for (int r = 0, n; (n = smaller(count - r, kRows)) > 0; r += n) {
    const T* row[kRows];
    Total<T> totals[kRows] = {};
    NNC_UNROLL for (int k = 0; k < kRows; ++k) row[k] = rows + (r + smaller(k, n - 1)) * stride;
    for (int i = 0; i < whole;) {
      Lanes partial[kRows] = {};
      for (const int end = i + smaller(whole - i, kBlockTerms * kLanes); i < end; i += kLanes) {
        NNC_UNROLL for (int k = 0; k < kRows; ++k) partial[k] += lanes_at(x + i) * lanes_at(row[k] + i);
      }
      NNC_UNROLL for (int k = 0; k < kRows; ++k) {
        T sum = 0;
        NNC_UNROLL for (int lane = 0; lane < kLanes; ++lane) sum += partial[k][lane];
        totals[k] += sum;
      }
    }
    NNC_UNROLL for (int k = 0; k < kRows; ++k) {
      T sum = T(totals[k]);
      for (int i = whole; i < depth; ++i) sum += x[i] * row[k][i];
      if (k < n) sums[r + k] += sum;
    }
  }
}

inline bool is_quantized_byte(const TensorInfo& x) { return is_byte(x.type) && has_scale(x); }

// The scratch that read_all<T> needs, in elements. The sizes of float and double tell them apart.
inline uint64_t room_for(const Tensor& x, size_t size) {
  return x.type == (size == sizeof(float) ? Type::kFloat32 : Type::kFloat64) ? 0 : x.elements();
}

}  // namespace nnc::rt
