// Resampling [batch, in_h, in_w, channels] by tables. A work item is an output row: its source rows are blended into
// scratch, and its pixels are blended from that.
//
// Geometry: batch, in_h, in_w, in_pitch, out_h, out_w, channels, taps_h, taps_w, and the epilogue's.
// Parameters: a Tap for each [out_h][taps_h], then for each [out_w][taps_w].
#pragma once

#include "kernels/sums.h"
#include "kernels/window.h"

namespace nnc {
namespace {

template <class Geometry, class Formula = NoFormula, class Input = float, class Sum = float>
struct Resize {
  using Lanes = LanesOf<Sum>;
  static constexpr int kVectors = Elements<Formula>::kPerStore;

  struct Tap {
    int32_t index;
    Sum weight;
  };

  Geometry g;

  constexpr int items() const { return g.batch * g.out_h; }
  constexpr size_t scratch_bytes() const { return sizeof(Sum) * g.in_w * g.channels; }

  void run(const Args& args, int begin, int end) const {
    const Epilogue<Geometry, Formula> output(g, args.outputs[0], args.inputs + 1);
    const Tap* const down = static_cast<const Tap*>(args.parameters);
    const Tap* const across = down + g.out_h * g.taps_h;
    Sum* const blended = static_cast<Sum*>(args.scratch);
    const int run = g.in_pitch == g.channels ? g.in_w : 1;
    for (int item = begin; item < end; ++item) {
      const auto rows = ImageRows<Input>::of(g, args.inputs[0], item / g.out_h);
      for (ptrdiff_t x = 0; x < g.in_w; x += run) {
        for_each_vector(run * g.channels, [&](int i, int count) NNC_INLINE_LAMBDA {
          const Tap* const taps = down + item % g.out_h * g.taps_h;
          store(blended + x * g.channels + i, blend(rows.first + x * g.in_pitch + i, rows.step, taps, g.taps_h, count),
                count);
        });
      }
      for (int x = 0; x < g.out_w; ++x) {
        for_each_vector<kVectors * kLanes>(g.channels, [&](int i, int count) NNC_INLINE_LAMBDA {
          Lanes results[kVectors] = {};
          NNC_UNROLL for (int v = 0; v < kVectors; ++v) {
            if (v * kLanes >= count) continue;
            results[v] =
                blend(blended + i + v * kLanes, g.channels, across + x * g.taps_w, g.taps_w, count - v * kLanes);
          }
          output.at(ptrdiff_t(item) * g.out_w + x, i).write_pixel(0, results, count);
        });
      }
    }
  }

  template <class Element>
  static NNC_INLINE Lanes blend(const Element* in, ptrdiff_t step, const Tap* taps, int tap_count, int count) {
    Lanes sum[1][1] = {{splat_as(taps[0].weight) * load(in + taps[0].index * step, count)}};
    with_totals<1, 1, kIsFloat<Sum>>(is_long_sum(tap_count), [&](auto&& totals) NNC_INLINE_LAMBDA {
      totals.in_blocks(sum, tap_count - 1, [&](int first, int length) NNC_INLINE_LAMBDA {
        for (int t = first + 1; t <= first + length; ++t) {
          sum[0][0] = mul_add(splat_as(taps[t].weight), load(in + taps[t].index * step, count), sum[0][0]);
        }
      });
      totals.finish(sum);
    });
    return sum[0][0];
  }
};

}  // namespace
}  // namespace nnc
