// What both ways of computing attention share: one head's tensors, and the steps of a running softmax.
#pragma once

#include "kernels/args.h"
#include "simd/integers.h"
#include "simd/vector_math.h"

namespace nnc {
namespace {

constexpr int kKeysInBlock = 96;  // At most. A multiple of every tile's height and every vector's width.

// Which rows give zeros where their softmax is not a number. As `Guard` in nnc/ops/attention.py.
enum Guard { kNoGuard, kGuardsEmpty, kGuardsNaN };

// One head of keys and values in one sequence, with the rows that attend to it.
template <class Geometry>
struct AttentionHead {
  enum Tensor { kOutput, kQueries, kKeys, kValues, kFirstMask };

  const Geometry& g;
  const Args& args;
  int sequence, head;

  NNC_INLINE ptrdiff_t head_offset(int tensor, ptrdiff_t index) const {
    return g.starts[tensor] + ptrdiff_t(sequence) * g.strides[tensor][0] + index * g.strides[tensor][1];
  }
  // The heads of a group are neighbours among the rows, so that a panel's queries are few and see nearly the same keys.
  NNC_INLINE ptrdiff_t row_offset(int tensor, int row) const {
    return head_offset(tensor, head * g.group + row % g.group) + ptrdiff_t(row / g.group) * g.strides[tensor][2];
  }
  template <class T = float>
  NNC_INLINE const T* of_row(int tensor, int row) const {
    return args.input<T>(tensor - 1) + row_offset(tensor, row);
  }
  NNC_INLINE float* output(int row) const { return args.output() + row_offset(kOutput, row); }

  constexpr ptrdiff_t key_stride(int tensor) const { return tensor == kKeys ? g.key_stride : g.value_stride; }
  NNC_INLINE const float* of_key(int tensor, int key) const {
    return args.input(tensor - 1) + head_offset(tensor, head) + key * key_stride(tensor);
  }

  // A row sees the keys from its first up to its end.
  NNC_INLINE int first_key(int row) const { return g.has_spans ? bound(kFirstMask + g.masks, row) : 0; }
  NNC_INLINE int end_key(int row) const { return g.has_spans ? bound(kFirstMask + g.masks + 1, row) : g.keys; }
  NNC_INLINE int bound(int tensor, int row) const { return least(greatest(*of_row<int32_t>(tensor, row), 0), g.keys); }

  // A sink is a score without a value. Having none is like having one of minus infinity.
  NNC_INLINE float sink(int row) const {
    return g.has_sinks ? *of_row(kFirstMask + g.masks + 2 * g.has_spans, row) : -vector::kInfinity;
  }

  constexpr bool mask_varies_by_row(int mask) const {
    return g.strides[kFirstMask + mask][2] != 0 || (g.group > 1 && g.strides[kFirstMask + mask][1] != 0);
  }
  // A mask's entries for `count` keys from `key` on, as floats. `row` is a row's offset.
  NNC_INLINE Floats mask_entries(int mask, ptrdiff_t row, int key, int count) const {
    if (g.strides[kFirstMask + mask][3] == 0) return splat(mask_entry(mask, row, 0));
    if (g.is_boolean[mask]) return to_floats(load(args.input<uint8_t>(kFirstMask + mask - 1) + row + key, count));
    return load(args.input(kFirstMask + mask - 1) + row + key, count);
  }
  NNC_INLINE float mask_entry(int mask, ptrdiff_t row, int key) const {
    const ptrdiff_t index = row + key * g.strides[kFirstMask + mask][3];
    if (g.is_boolean[mask]) return args.input<uint8_t>(kFirstMask + mask - 1)[index];
    return args.input(kFirstMask + mask - 1)[index];
  }
  NNC_INLINE Floats masked(int mask, Floats scores, Floats entries) const {
    return g.is_boolean[mask] ? where(entries == splat(0), splat(g.fills[mask]), scores) : scores + entries;
  }

  NNC_INLINE Floats capped(Floats scores) const {
    return g.softcap == 0 ? scores : vector::tanh(scores * splat(1 / g.softcap)) * splat(g.softcap);
  }

  NNC_INLINE Floats result(Floats sum, Floats total, Floats reciprocal) const {
    if (g.keys == 0) return splat(0);  // A product over nothing.
    if (g.guard == kGuardsNaN) return where(total > splat(0), sum * reciprocal, splat(0));
    return g.guard == kGuardsEmpty ? where(total == splat(0), splat(0), sum * reciprocal) : sum * reciprocal;
  }
};

// exp(x) for x <= 0, within 2e-7 of 1, which is all that a weight beside one of 1 needs. Below -87.7 it is 0.
NNC_INLINE Floats falling_exp(Floats x) {
  const Floats clamped = at_least(x, splat(-88)), log2_e = splat(1.44269502f);
  const Floats rounder = splat(0x1.8p23f + 127), rounded = mul_add(clamped, log2_e, rounder);  // Ends in an exponent.
  const Floats fraction = mul_add(clamped, log2_e, rounder - rounded);
  return vector::polynomial(fraction, 0.0013264727f, 0.009671513f, 0.055507336f, 0.24022242f, 0.693147f, 1.f) *
         vector::floats(vector::bits(rounded) << 23);
}

// A softmax in each lane. Weights are relative to the highest score so far, and shrink when that rises.
struct RunningSoftmax {
  Floats peak, total;

  static NNC_INLINE RunningSoftmax from_sink(Floats sink) {
    RunningSoftmax softmax{sink, splat(0)};
    softmax.total = softmax.weight(sink);
    return softmax;
  }

  // Zero while all scores are minus infinity. A NaN that the peak drops still reaches the total.
  NNC_INLINE Floats weight(Floats score) const { return falling_exp(score - at_least(peak, splat(-__FLT_MAX__))); }

  // Returns the factor by which the weights so far shrink.
  NNC_INLINE Floats raise_peak(Floats highest) {
    const Floats before = peak;
    peak = at_least(highest, peak);
    const Floats factor = weight(before);
    total = total * factor;
    return factor;
  }
};

template <int CacheLevel>
NNC_INLINE void prefetch_floats(const float* from, int count) {
  NNC_UNROLL_SHORT for (int i = 0; i < count; i += kCacheLine / 4) __builtin_prefetch(from + i, 0, 4 - CacheLevel);
}

}  // namespace
}  // namespace nnc
