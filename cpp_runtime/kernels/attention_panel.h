// Attention for a panel of rows, one in each lane.
//
// The queries, the scores and the results are kept transposed. So a softmax never crosses lanes, and both products
// take keys and values one number at a time, from wherever they lie, with no packing.
#pragma once

#include "kernels/attention_head.h"
#include "kernels/gemm.h"

namespace nnc {
namespace {

template <class Geometry, int Height, int Vectors>
struct PanelAttention {
  using Head = AttentionHead<Geometry>;
  static constexpr int kWidth = Vectors * kLanes, kLineFloats = kCacheLine / sizeof(float);

  const Head& head;
  const int first_row, rows;

  NNC_NOINLINE void run() const {
    const Geometry& g = head.g;
    float* const queries = static_cast<float*>(head.args.scratch);  // [depth][kWidth]
    float* const sums = queries + g.depth * kWidth;                 // [value_depth][kWidth]
    float* const scores = sums + g.value_depth * kWidth;            // [kKeysInBlock][kWidth]

    float sinks[kWidth];
    int32_t firsts[kWidth], ends[kWidth];
    int first = g.keys, end = 0, all_see_from = 0, all_see_to = g.keys;
    for (int lane = 0; lane < kWidth; ++lane) {
      sinks[lane] = head.sink(row(lane));
      firsts[lane] = head.first_key(row(lane)), ends[lane] = head.end_key(row(lane));
      if (firsts[lane] < ends[lane]) first = least(first, firsts[lane]), end = greatest(end, ends[lane]);
      all_see_from = greatest(all_see_from, firsts[lane]), all_see_to = least(all_see_to, ends[lane]);
    }
    RunningSoftmax softmax[Vectors];
    NNC_UNROLL for (int v = 0; v < Vectors; ++v) softmax[v] = RunningSoftmax::from_sink(load(sinks + v * kLanes));
    pack_queries(queries);
    zero_floats(sums, g.value_depth * kWidth);

    for (int key = first; key < end; key += kKeysInBlock) {
      const int count = least(end - key, kKeysInBlock);
      Floats highest[Vectors], factors[Vectors];
      multiply_by_keys(queries, key, count, scores, highest);
      if (g.softcap != 0) {
        for (float* at = scores; at != scores + count * kWidth; at += kLanes) store(at, head.capped(load(at)));
      }
      for (int mask = 0; mask < g.masks; ++mask) apply_mask(mask, key, count, scores);
      const bool hides = g.has_spans && (key < all_see_from || key + count > all_see_to);
      if (hides) hide_outside(firsts, ends, key, count, scores);
      if (hides || adjusts_scores()) find_highest(count, scores, highest);
      weigh(softmax, highest, count, end - key, scores, factors);
      multiply_by_values(scores, key, count, key + count < end ? key + count : first, factors, sums);
    }
    write(softmax, sums);
  }

 private:
  // Lanes beyond the last row repeat it.
  NNC_INLINE int row(int lane) const { return first_row + least(lane, rows - 1); }

  NNC_INLINE void pack_queries(float* to) const {
    NNC_ROLLED for (int lane = 0; lane < kWidth; lane += kLanes) {
      const float* from[kLanes];
      for (int i = 0; i < kLanes; ++i) from[i] = head.of_row(Head::kQueries, row(lane + i));
      for_each_vector(head.g.depth, [&](int k, int count) NNC_INLINE_LAMBDA {
        Floats x[kLanes];
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) x[i] = load(from[i] + k, count) * splat(head.g.scale);
        transpose(x);
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) {
          if (i < count) store(to + (k + i) * kWidth + lane, x[i]);
        }
      });
    }
  }

  // Calls body(Int<height>, first) for tiles that cover `count`, each as high as can be.
  template <int Rows = Height, class Body>
  static NNC_INLINE void in_tiles(int count, Body body, int first = 0) {
    NNC_ROLLED for (; first + Rows <= count; first += Rows) body(Int<Rows>{}, first);
    if constexpr (Rows > 1) in_tiles<(Rows > 4 ? 4 : Rows > 2 ? 2 : 1)>(count, body, first);
  }

  constexpr bool adjusts_scores() const { return head.g.softcap != 0 || head.g.masks > 0; }

  // Also finds the highest scores, unless they are yet to be adjusted.
  NNC_NOINLINE void multiply_by_keys(const float* queries, int key, int count, float* scores,
                                     Floats (&highest)[Vectors]) const {
    const float* const keys = head.of_key(Head::kKeys, key);
    const ptrdiff_t stride = head.key_stride(Head::kKeys);
    NNC_UNROLL for (int v = 0; v < Vectors; ++v) highest[v] = splat(-vector::kInfinity);
    in_tiles(count, [&](auto height, int first) NNC_INLINE_LAMBDA {
      Accumulators<height.value, Vectors> tile;
      Lookahead none;
      tile.clear();
      tile.accumulate(keys + first * stride, stride, queries, head.g.depth, none);
      tile.write(scores + first * kWidth);
      if (adjusts_scores()) return;
      NNC_UNROLL for (int v = 0; v < Vectors; ++v) {
        Floats most = highest[v];
        NNC_UNROLL for (int i = 0; i < height.value; ++i) most = at_least(tile.at[i][v], most);
        highest[v] = most;
      }
    });
  }

  NNC_INLINE void apply_mask(int mask, int key, int count, float* scores) const {
    if (!head.mask_varies_by_row(mask)) {
      const ptrdiff_t offset = head.row_offset(Head::kFirstMask + mask, first_row);
      for (int k = 0; k < count; ++k) {
        const Floats entry = splat(head.mask_entry(mask, offset, key + k));
        NNC_UNROLL for (int v = 0; v < Vectors; ++v) {
          float* const at = scores + k * kWidth + v * kLanes;
          store(at, head.masked(mask, load(at), entry));
        }
      }
      return;
    }
    NNC_ROLLED for (int lane = 0; lane < kWidth; lane += kLanes) {
      ptrdiff_t offsets[kLanes];
      for (int i = 0; i < kLanes; ++i) offsets[i] = head.row_offset(Head::kFirstMask + mask, row(lane + i));
      for_each_vector(count, [&](int k, int taken) NNC_INLINE_LAMBDA {
        Floats entries[kLanes];
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) entries[i] = head.mask_entries(mask, offsets[i], key + k, taken);
        transpose(entries);
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) {
          float* const at = scores + (k + i) * kWidth + lane;
          if (i < taken) store(at, head.masked(mask, load(at), entries[i]));
        }
      });
    }
  }

  static NNC_INLINE void hide_outside(const int32_t* firsts, const int32_t* ends, int key, int count, float* scores) {
    NNC_ROLLED for (int lane = 0; lane < kWidth; lane += kLanes) {
      const Floats first = to_floats(load(firsts + lane) - key), end = to_floats(load(ends + lane) - key);
      Floats position = splat(0);
      for (float* at = scores + lane; at < scores + count * kWidth; at += kWidth, position += splat(1)) {
        store(at, where(vector::bit_and(first <= position, position < end), load(at), splat(-vector::kInfinity)));
      }
    }
  }

  static NNC_INLINE void find_highest(int count, const float* scores, Floats (&highest)[Vectors]) {
    Floats most[Vectors];
    NNC_UNROLL for (int v = 0; v < Vectors; ++v) most[v] = load(scores + v * kLanes);
    for (int k = 1; k < count; ++k) {
      NNC_UNROLL for (int v = 0; v < Vectors; ++v) most[v] = at_least(load(scores + k * kWidth + v * kLanes), most[v]);
    }
    NNC_UNROLL for (int v = 0; v < Vectors; ++v) highest[v] = most[v];
  }

  // What the end of this panel and the start of the next would wait for.
  NNC_INLINE void fetch_row(int lane) const {
    const int next = least(first_row + kWidth + lane, head.g.queries * head.g.group - 1);
    prefetch_floats<2>(head.output(first_row + lane), head.g.value_depth);
    prefetch_floats<2>(head.of_row(Head::kQueries, next), head.g.depth);
  }

  // Turns scores into weights. That reads nothing new, so each of the last keys fetches a row meanwhile.
  NNC_NOINLINE void weigh(RunningSoftmax (&running)[Vectors], const Floats (&highest)[Vectors], int count,
                          int keys_left, float* scores, Floats (&factors)[Vectors]) const {
    Floats totals[Vectors];
    RunningSoftmax softmax[Vectors];
    NNC_UNROLL for (int v = 0; v < Vectors; ++v) {
      softmax[v] = running[v], factors[v] = softmax[v].raise_peak(highest[v]), totals[v] = splat(0);
    }
    NNC_ROLLED for (int k = 0; k < count; ++k) {
      if (keys_left - k <= rows) fetch_row(keys_left - k - 1);
      NNC_UNROLL for (int v = 0; v < Vectors; ++v) {
        float* const at = scores + k * kWidth + v * kLanes;
        const Floats weight = softmax[v].weight(load(at));
        store(at, weight);
        totals[v] += weight;
      }
    }
    NNC_UNROLL for (int v = 0; v < Vectors; ++v) running[v] = {softmax[v].peak, softmax[v].total + totals[v]};
  }

  NNC_NOINLINE void multiply_by_values(const float* weights, int key, int count, int next_key,
                                       const Floats (&factors)[Vectors], float* sums) const {
    const float* const values = head.of_key(Head::kValues, key);
    const ptrdiff_t stride = head.key_stride(Head::kValues);
    in_tiles(head.g.value_depth, [&](auto height, int first) NNC_INLINE_LAMBDA {
      Accumulators<height.value, Vectors> tile;
      tile.clear();
      // Each tile fetches one cache line of every key, or of every value, in the next block. Fetched all at once,
      // they would stall the products. After the last block comes the next panel's first.
      const int column = first / Height * kLineFloats, key_columns = round_up(head.g.depth, kLineFloats);
      const int tensor = column < key_columns ? Head::kKeys : Head::kValues;
      const int offset = column < key_columns ? column : least(column - key_columns, head.g.value_depth - 1);
      uintptr_t ahead = reinterpret_cast<uintptr_t>(head.of_key(tensor, next_key) + offset);
      NNC_ROLLED for (int k = 0; k < count; ++k, ahead += sizeof(float) * head.key_stride(tensor)) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
        tile.accumulate_columns(values + first + k * stride, stride, weights + k * kWidth, 1);
      }
      NNC_UNROLL for (int i = 0; i < height.value; ++i) {
        NNC_UNROLL for (int v = 0; v < Vectors; ++v) {
          float* const at = sums + (first + i) * kWidth + v * kLanes;
          store(at, mul_add(load(at), factors[v], tile.at[i][v]));
        }
      }
    });
  }

  NNC_INLINE void write(const RunningSoftmax (&softmax)[Vectors], const float* sums) const {
    NNC_ROLLED for (int lane = 0; lane < rows; lane += kLanes) {
      const Floats total = softmax[lane / kLanes].total, reciprocal = splat(1) / total;
      float* to[kLanes];
      for (int i = 0; i < kLanes; ++i) to[i] = head.output(row(lane + i));
      for_each_vector(head.g.value_depth, [&](int k, int count) NNC_INLINE_LAMBDA {
        Floats x[kLanes];
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) {
          x[i] = head.result(load(sums + (k + least(i, count - 1)) * kWidth + lane), total, reciprocal);
        }
        transpose(x);
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) store(to[i] + k, x[i], count);
      });
    }
  }
};

}  // namespace
}  // namespace nnc
