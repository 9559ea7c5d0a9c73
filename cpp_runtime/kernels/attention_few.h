// Attention for a few rows, with a key in each lane.
//
// The rows take turns on each block of keys, so that it comes from memory once. Blocks start at fixed keys, and a row's
// arithmetic is its own, so its result does not depend on which rows are computed with it.
#pragma once

#include "kernels/attention_head.h"

namespace nnc {
namespace {

template <class Geometry>
struct FewRowsAttention {
  using Head = AttentionHead<Geometry>;
  static constexpr int kMostRows = greatest(kLanes / 2, 4);
  static constexpr int kKeys = 32;    // In a block. It and the next fit the first-level cache.
  static constexpr int kVectors = 4;  // Of a row's sums that are in registers at a time, twice over.

  const Head& head;

  NNC_NOINLINE void run(int first_row, int rows) const {
    const Geometry& g = head.g;
    float* const weights = static_cast<float*>(head.args.scratch);  // [kKeys]
    float* const sums = weights + kKeys;                            // [rows][value_depth]

    RunningSoftmax softmax[kMostRows];  // The same in all lanes.
    int first = g.keys, end = 0;
    for (int i = 0; i < rows; ++i) {
      softmax[i] = RunningSoftmax::from_sink(splat(head.sink(first_row + i)));
      first = least(first, head.first_key(first_row + i)), end = greatest(end, head.end_key(first_row + i));
    }
    zero_floats(sums, rows * g.value_depth);

    const int first_block = first - first % kKeys;
    Fetcher{head, 1, first, least(first_block + kKeys, end)}.advance(2 * kKeys);
    for (int block = first_block; block < end; block += kKeys) {
      Fetcher ahead{head, rows, block + kKeys, least(block + 2 * kKeys, end)};
      for (int i = 0; i < rows; ++i) {
        const int row = first_row + i, key = greatest(block, head.first_key(row));
        const int count = least(block + kKeys, head.end_key(row)) - key;
        if (count <= 0) continue;
        const Floats factor = softmax[i].raise_peak(score(row, key, count, weights, ahead));
        Floats total = splat(0);
        for (int k = 0; k < count; k += kLanes) {
          const Floats weight = softmax[i].weight(load(weights + k));
          store(weights + k, weight);
          total += weight;
        }
        softmax[i].total += across_lanes(total, [](Floats a, Floats b) NNC_INLINE_LAMBDA { return a + b; });
        add_values(weights, key, count, factor, sums + i * g.value_depth, ahead);
      }
    }
    for (int i = 0; i < rows; ++i) {
      const Floats total = softmax[i].total, reciprocal = splat(1) / total;
      float* const to = head.output(first_row + i);
      for_each_vector(g.value_depth, [&](int k, int count) NNC_INLINE_LAMBDA {
        store(to + k, head.result(load(sums + i * g.value_depth + k, count), total, reciprocal), count);
      });
    }
  }

 private:
  // Fetches the next block at an even pace while the rows work on this one.
  struct Fetcher {
    const Head& head;
    int rows, key, end, credit = 0;

    // After so many of the products of one row with one key or one value.
    NNC_INLINE void advance(int products) {
      for (credit += products; credit >= 2 * rows && key < end; credit -= 2 * rows, ++key) {
        prefetch_floats<1>(head.of_key(Head::kKeys, key), head.g.depth);
        prefetch_floats<1>(head.of_key(Head::kValues, key), head.g.value_depth);
      }
    }
  };

  // Writes the scores in whole vectors, filled with minus infinity, and returns the highest.
  NNC_INLINE Floats score(int row, int key, int count, float* scores, Fetcher& ahead) const {
    const float* const query = head.of_row(Head::kQueries, row);
    Floats highest = splat(-vector::kInfinity);
    for_each_vector(count, [&](int k, int taken) NNC_INLINE_LAMBDA {
      Floats x = head.capped(dot_products(query, head.of_key(Head::kKeys, key + k), taken) * splat(head.g.scale));
      for (int mask = 0; mask < head.g.masks; ++mask) {
        const ptrdiff_t offset = head.row_offset(Head::kFirstMask + mask, row);
        x = head.masked(mask, x, head.mask_entries(mask, offset, key + k, taken));
      }
      ahead.advance(kLanes);
      x = first_lanes_or(x, taken, splat(-vector::kInfinity));
      store(scores + k, x);
      highest = at_least(x, highest);
    });
    return across_lanes(highest, [](Floats a, Floats b) NNC_INLINE_LAMBDA { return at_least(a, b); });
  }

  NNC_INLINE Floats dot_products(const float* query, const float* keys, int count) const {
    const ptrdiff_t stride = head.key_stride(Head::kKeys);
    Floats parts[kLanes];
    NNC_UNROLL for (int i = 0; i < kLanes; ++i) parts[i] = splat(0);
    for_each_vector(head.g.depth, [&](int k, int taken) NNC_INLINE_LAMBDA {
      const Floats x = load(query + k, taken);
      NNC_UNROLL for (int i = 0; i < kLanes; ++i) {
        if (i < count) parts[i] = mul_add(x, load(keys + i * stride + k, taken), parts[i]);
      }
    });
    // Each round halves the vectors, and the lanes that one key has in them.
    NNC_UNROLL for (int half = kLanes / 2; half > 0; half /= 2) {
      NNC_UNROLL for (int i = 0; i < kLanes / 2; ++i) {
        if (i < half) parts[i] = zip_low(parts[i], parts[i + half]) + zip_high(parts[i], parts[i + half]);
      }
    }
    return parts[0];
  }

  NNC_INLINE void add_values(const float* weights, int key, int count, Floats factor, float* sums,
                             Fetcher& ahead) const {
    const ptrdiff_t stride = head.key_stride(Head::kValues);
    for_each_vector<kVectors * kLanes>(head.g.value_depth, [&](int first, int length) NNC_INLINE_LAMBDA {
      const float* const values = head.of_key(Head::kValues, key) + first;
      Floats even[kVectors], odd[kVectors];  // Two sums hide the latency of one.
      const auto add = [&](Floats(&to)[kVectors], int k) NNC_INLINE_LAMBDA {
        NNC_UNROLL for (int v = 0; v < kVectors; ++v) {
          if (v * kLanes >= length) continue;
          to[v] = mul_add(splat(weights[k]), load(values + k * stride + v * kLanes, length - v * kLanes), to[v]);
        }
      };
      NNC_UNROLL for (int v = 0; v < kVectors; ++v) even[v] = odd[v] = splat(0);
      NNC_ROLLED for (int k = 0; k + 1 < count; k += 2) add(even, k), add(odd, k + 1), ahead.advance(2);
      if (count % 2) add(even, count - 1);
      NNC_UNROLL for (int v = 0; v < kVectors; ++v) {
        float* const at = sums + first + v * kLanes;
        const int taken = length - v * kLanes;
        if (taken > 0) store(at, mul_add(load(at, taken), factor, even[v] + odd[v]), taken);
      }
    });
  }
};

}  // namespace
}  // namespace nnc
