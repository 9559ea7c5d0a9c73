// Which patches Winograd's method may compute.
//
// The transforms mix a whole patch, so each output is rounded on the scale of the patch and not of its own window. That
// is harmless while the two scales are close. Scale is measured as energy: the sum of the squares, each times its
// channel's gain, which is the square of the channel's largest weight over the layer's.
#pragma once

#include "kernels/window.h"

namespace nnc {
namespace {

template <class Geometry, class Down, class Across>
struct PatchGuard {
  static constexpr float kMostRatio = 100;   // Of the patch's energy for each pixel, over a window's.
  static constexpr float kFaint = 0x1p-80f;  // Below this, squares may have underflowed.

  const Geometry& g;
  ImageRows<> rows;
  const float* gains;
  int top, left;      // The patch's first input, which may be padding.
  int height, width;  // Of its outputs.

  // False also where `patch_energy` is infinite or NaN: for such an input, or one that a transform could overflow on.
  NNC_INLINE bool admits(Floats patch_energy) const {
    const float whole = total(patch_energy);
    if (whole < kFaint) return is_zero();
    const float least_energy = whole * (g.kernel_h * g.kernel_w / (kMostRatio * Down::inputs * Across::inputs));
    // Neighbouring windows all hold the first pixel of the last of them, and that one alone nearly always has enough.
    const int group_h = divide_up(g.kernel_h, g.stride_h), group_w = divide_up(g.kernel_w, g.stride_w);
    bool enough = true;
    NNC_ROLLED for (int i = group_h - 1; i < height + group_h - 1; i += group_h) {
      NNC_ROLLED for (int j = group_w - 1; j < width + group_w - 1; j += group_w) {
        enough &= energy(least(i, height - 1), least(j, width - 1), 1, 1) > least_energy;
      }
    }
    return enough || every_window_exceeds(least_energy);
  }

 private:
  static NNC_INLINE float total(Floats x) {
    return lane_of(across_lanes(x, [](Floats a, Floats b) NNC_INLINE_LAMBDA { return a + b; }), 0);
  }

  // Of term(x, channel) over `h` by `w` pixels, from where the window of output (i, j) starts.
  template <class Term>
  NNC_INLINE float sum(int i, int j, int h, int w, Term term) const {
    const int y0 = top + i * g.stride_h, x0 = left + j * g.stride_w;
    const int y1 = least(y0 + h, g.in_h), x1 = least(x0 + w, g.in_w);
    Floats sums = splat(0);
    NNC_ROLLED for (int y = greatest(y0, 0); y < y1; ++y) {
      NNC_ROLLED for (int x = greatest(x0, 0); x < x1; ++x) {
        const float* const pixel = rows[y] + ptrdiff_t(x) * g.in_pitch;
        for_each_vector(g.in_channels, [&](int channel, int lanes)
                                           NNC_INLINE_LAMBDA { sums += term(load(pixel + channel, lanes), channel); });
      }
    }
    return total(sums);
  }

  NNC_INLINE float energy(int i, int j, int h, int w) const {
    return sum(i, j, h, w, [&](Floats x, int channel) NNC_INLINE_LAMBDA { return x * x * load(gains + channel); });
  }

  NNC_NOINLINE bool every_window_exceeds(float least_energy) const {
    NNC_ROLLED for (int output = 0; output < height * width; ++output) {
      if (!(energy(output / width, output % width, g.kernel_h, g.kernel_w) > least_energy)) return false;
    }
    return true;
  }

  NNC_NOINLINE bool is_zero() const {
    const auto nonzero = [](Floats x, int) NNC_INLINE_LAMBDA { return where(x == splat(0), splat(0), splat(1)); };
    return sum(0, 0, Down::inputs, Across::inputs, nonzero) == 0;
  }
};

}  // namespace
}  // namespace nnc
