// Which patches Winograd's method may compute, and the direct sum for the others.
//
// The transforms mix a whole patch, so each output is rounded on the scale of the patch and not of its own window. That
// is harmless while the two scales are close. Scale is measured as energy: the sum of the squares, each times its
// channel's gain, which is the square of the channel's largest weight over the layer's.
//
// The geometry is data, so that layers share all but the first test. They pass it on as a copy, to keep it constant.
#pragma once

#include "kernels/gemm.h"

namespace nnc {
namespace {

struct PatchGeometry {
  static constexpr float kMostRatio = 100;  // Of the patch's energy for each pixel, over a window's.

  int in_h, in_w, channels, pitch, kernel_h, kernel_w, stride_h, stride_w;
  int height, width;  // Of a patch's inputs.
  // In scratch, a patch's pixels lie `pixel_step` apart, and each `chunk` channels `chunk_step` apart.
  ptrdiff_t pixel_step, chunk_step;
  int chunk;

  // So many neighbouring windows have a pixel in common.
  int group_h = divide_up(kernel_h, stride_h), group_w = divide_up(kernel_w, stride_w);
  float least_share = float(kernel_h * kernel_w) / (kMostRatio * float(height * width));

  ptrdiff_t offset(int channel) const { return channel / chunk * chunk_step + channel % chunk; }
};

// Of an image whose elements load as Floats.
template <class Element>
struct Patch {
  static constexpr float kFaint = 0x1p-80f;  // Below this, squares may have underflowed.

  PatchGeometry g;
  const Element* image;
  const float* gains;
  int top, left;     // Its first input, which may be padding.
  int out_h, out_w;  // The outputs that exist.

  // False also where its energy `whole` is infinite or NaN: for such an input, or one that could overflow a transform.
  NNC_INLINE bool is_even(float whole) const {
    // The first pixel of a group's last window is in them all, and nearly always has enough by itself.
    bool enough = whole >= kFaint;
    NNC_ROLLED for (int i = g.group_h - 1; i < out_h + g.group_h - 1; i += g.group_h) {
      NNC_ROLLED for (int j = g.group_w - 1; j < out_w + g.group_w - 1; j += g.group_w) {
        enough &= energy(least(i, out_h - 1), least(j, out_w - 1), 1, 1) > whole * g.least_share;
      }
    }
    return enough || Patch(*this).is_even_in_each_window(whole);
  }

  NNC_NOINLINE bool is_even_in_each_window(float whole) const {
    if (whole < kFaint) return is_zero();
    for (int k = 0; k < out_h * out_w; ++k) {
      if (!(energy(k / out_w, k % out_w, g.kernel_h, g.kernel_w) > whole * g.least_share)) return false;
    }
    return true;
  }

  NNC_NOINLINE void copy_to(Element* to) const {
    for (int y = top; y < top + g.height; ++y) {
      for (int x = left; x < left + g.width; ++x, to += g.pixel_step) {
        const bool inside = unsigned(y) < unsigned(g.in_h) && unsigned(x) < unsigned(g.in_w);
        for (int channel = 0; channel < g.channels; channel += kLanes) {
          store(to + g.offset(channel), inside ? load(pixel(y, x) + channel, g.channels - channel) : splat(0));
        }
      }
    }
  }

  static NNC_INLINE float total(Floats x) {
    return lane_of(across_lanes(x, [](Floats a, Floats b) NNC_INLINE_LAMBDA { return a + b; }), 0);
  }

 private:
  NNC_INLINE const Element* pixel(int y, int x) const { return image + (ptrdiff_t(y) * g.in_w + x) * g.pitch; }

  // Of term(x, channel) over `h` by `w` pixels, from where the window of output (i, j) starts.
  template <class Term>
  NNC_INLINE float sum(int i, int j, int h, int w, Term term) const {
    const int y0 = top + i * g.stride_h, x0 = left + j * g.stride_w;
    Floats sums = splat(0);
    for (int y = greatest(y0, 0); y < least(y0 + h, g.in_h); ++y) {
      for (int x = greatest(x0, 0); x < least(x0 + w, g.in_w); ++x) {
        for_each_vector(g.channels, [&](int channel, int lanes) NNC_INLINE_LAMBDA {
          sums += term(load(pixel(y, x) + channel, lanes), channel);
        });
      }
    }
    return total(sums);
  }

  NNC_INLINE float energy(int i, int j, int h, int w) const {
    return sum(i, j, h, w, [&](Floats x, int channel) NNC_INLINE_LAMBDA { return x * x * load(gains + channel); });
  }

  NNC_INLINE bool is_zero() const {
    const auto nonzero = [](Floats x, int) NNC_INLINE_LAMBDA { return where(x == splat(0), splat(0), splat(1)); };
    return sum(0, 0, g.height, g.width, nonzero) == 0;
  }
};

// One vector of channels for `count` outputs, in rows of `columns`, of a patch that was copied to `pixels`.
constexpr int kDirectOutputs = 8;  // At a time, and so `to` needs room for a multiple.
template <class Product, class Float>
NNC_NOINLINE void sum_patch(const PatchGeometry& g, const Float* pixels, int count, int columns, const Float* weights,
                            Float* to) {
  constexpr int kLanes = kLanesOf<Float>;
  for (int first = 0; first < count; first += kDirectOutputs, to += kDirectOutputs * kLanes) {
    const Float* windows[kDirectOutputs];
    NNC_UNROLL for (int k = 0; k < kDirectOutputs; ++k) {
      const int output = least(first + k, count - 1);
      windows[k] = pixels + (output / columns * g.stride_h * g.width + output % columns * g.stride_w) * g.pixel_step;
    }
    Accumulators<kDirectOutputs, 1, Product> sums;
    Totals<kDirectOutputs, 1, true, kLanes> totals;
    sums.clear();
    const Float* weight = weights;
    for (int channel = 0; channel < g.channels; ++channel) {
      totals.in_blocks(sums.at, g.kernel_h * g.kernel_w, [&](int, int) NNC_INLINE_LAMBDA {  // Never more than a block.
        for (int ky = 0; ky < g.kernel_h; ++ky) {
          ptrdiff_t tap = g.offset(channel) + ky * g.width * g.pixel_step;
          for (int kx = 0; kx < g.kernel_w; ++kx, tap += g.pixel_step, weight += kLanes) {
            NNC_UNROLL for (int k = 0; k < kDirectOutputs; ++k) {
              sums.at[k][0] = mul_add(splat_as(windows[k][tap]), load(weight), sums.at[k][0]);
            }
          }
        }
      });
    }
    totals.finish(sums.at);
    sums.write(to);
  }
}

}  // namespace
}  // namespace nnc
