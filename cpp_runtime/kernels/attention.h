// Attention with a running softmax over blocks of keys, so that only one block's scores exist at a time.
// nnc/ops/attention.py has its meaning.
//
// The queries of all heads that share one head of keys are the *rows* of one problem. Many rows lie across the lanes
// (attention_panel.h). A few, as in decoding, would leave the lanes empty, so there the keys do (attention_few.h).
//
// Geometry: batch, heads (of keys), group (heads of queries for each), queries, keys, depth, value_depth, scale,
// softcap, guard, masks, is_boolean[masks], fills[masks], has_spans, has_sinks, key_stride, value_stride, and
// strides[tensor][4] and starts[tensor] in elements, where tensor 0 is the output. Every last axis has the stride 1, or
// 0 in a mask.
#pragma once

#include "kernels/attention_few.h"
#include "kernels/attention_panel.h"

namespace nnc {
namespace {

template <class Geometry, class Tile>
struct Attention {
  using Few = FewRowsAttention<Geometry>;

  Geometry g;

  constexpr int rows() const { return g.queries * g.group; }
  constexpr bool has_few_rows() const { return rows() <= Few::kMostRows; }
  constexpr int items_per_head() const { return has_few_rows() ? rows() : divide_up(rows(), Tile::kWidth); }
  constexpr int items() const { return g.batch * g.heads * items_per_head(); }
  constexpr size_t scratch_bytes() const {
    return sizeof(float) * greatest(Tile::kWidth, Few::kMostRows) * (g.depth + g.value_depth + kKeysInBlock);
  }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin, taken; item < end; item += taken) {
      const int problem = item / items_per_head(), part = item % items_per_head();
      const AttentionHead<Geometry> head{g, args, problem / g.heads, problem % g.heads};
      if (has_few_rows()) {
        taken = least(end - item, rows() - part);
        Few{head}.run(part, taken);
      } else {
        taken = 1;
        run_panel(head, part * Tile::kWidth, least(rows() - part * Tile::kWidth, Tile::kWidth));
      }
    }
  }

  template <int Vectors = Tile::kVectors>
  NNC_INLINE void run_panel(const AttentionHead<Geometry>& head, int first, int count) const {
    if constexpr (Vectors > 1) {
      // The first test leaves a static geometry only the widths that it has.
      const bool has_narrower_panel = rows() % Tile::kWidth && rows() % Tile::kWidth <= (Vectors - 1) * kLanes;
      if (has_narrower_panel && count < Tile::kWidth) return run_panel<Vectors - 1>(head, first, count);
    }
    const bool is_used = Vectors == Tile::kVectors ? rows() > (Vectors - 1) * kLanes
                                                   : divide_up(rows() % Tile::kWidth, kLanes) == Vectors;
    if (is_used) PanelAttention<Geometry, Tile::kRows, Vectors>{head, first, count}.run();
  }
};

}  // namespace
}  // namespace nnc
