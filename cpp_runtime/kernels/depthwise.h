// Depthwise convolution. A work item is an output row; a register tile is Pixels outputs of one vector of channels.
// The last tile of a row has LastPixels, and is repeated as needed if the geometry is known only at run time.
//
// Parameters: for each vector of channels, bias[kLanes] and weights[kernel_h][kernel_w][kLanes].
#pragma once

#include "kernels/window.h"

namespace nnc {
namespace {

template <class Geometry, int Pixels, int LastPixels = 1, class Formula = NoFormula>
struct Depthwise {
  using Output = Epilogue<Geometry, Formula>;

  Geometry g;

  constexpr int items() const { return g.batch * g.out_h; }
  constexpr size_t scratch_bytes() const { return 0; }

  void run(const Args& args, int begin, int end) const { run_rows<Formula>(*this, args, begin, end); }

  // The first and the last tile stand apart so that their position, and with it every test for padding, is constant.
  template <class Rows>
  NNC_INLINE void row(const Rows& rows, int y, const float* parameters, float*, const Output& output) const {
    const int whole = (g.out_w - 1) / Pixels * Pixels;
    const bool first_is_padded = g.pad_left > 0 && whole > 0;
    const int inner = first_is_padded ? Pixels : 0;
    const bool inner_is_padded = inner * g.stride_w < g.pad_left ||
                                 (whole - 1) * g.stride_w + (g.kernel_w - 1) * g.dilation_w - g.pad_left >= g.in_w;
    if (first_is_padded) tile<Pixels>(rows, y, 0, true, parameters, output);
    NNC_ROLLED for (int x = inner; x < whole; x += Pixels)
        tile<Pixels>(rows, y, x, inner_is_padded, parameters, output);
    for (int x = whole; x < g.out_w; x += LastPixels) tile<LastPixels>(rows, y, x, true, parameters, output);
  }

  template <int Count, class Rows>
  NNC_INLINE void tile(const Rows& rows, int y, int x, bool padded, const float* parameters,
                       const Output& output) const {
    const int top = y * g.stride_h - g.pad_top, left = x * g.stride_w - g.pad_left;
    const Taps taps = Taps::inside(top, g.kernel_h, g.dilation_h, g.in_h);
    for_each_vector(g.in_channels, [&](int channel, int count) NNC_INLINE_LAMBDA {
      const float* const bias = parameters + channel * (1 + g.kernel_h * g.kernel_w);
      Floats sums[Count][1];
      NNC_UNROLL for (int i = 0; i < Count; ++i) sums[i][0] = load(bias);
      NNC_ROLLED for (int ky = taps.begin; ky < taps.end; ++ky) {
        const float* const input = rows[top + ky * g.dilation_h] + channel;
        NNC_UNROLL for (int kx = 0; kx < g.kernel_w; ++kx) {
          const Floats weight = load(bias + (1 + ky * g.kernel_w + kx) * kLanes);
          NNC_UNROLL for (int i = 0; i < Count; ++i) {
            const ptrdiff_t column = ptrdiff_t(left) + i * g.stride_w + kx * g.dilation_w;
            if (padded && (column < 0 || column >= g.in_w)) continue;
            sums[i][0] = mul_add(load(input + column * g.in_pitch, count), weight, sums[i][0]);
          }
        }
      }
      output.at(x, channel).write(sums, count);
    });
  }
};

}  // namespace
}  // namespace nnc
