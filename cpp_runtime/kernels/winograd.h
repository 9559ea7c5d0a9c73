// Winograd convolution: a patch of the input is transformed to points, each point is one matrix product over the
// channels, and the inverse transform gives several outputs at once. A work item is one panel of output channels for
// one block of up to `block_patches`, which a range transforms once for all of its panels. The geometry also has
// `prefetch_input` and `prefetch_output`, for tensors that are likely to be outside the cache.
//
// Where the tile has no height low enough, the products run on over rows of scratch that nothing reads, and
// `block_patches` must leave room for them.
//
// A patch that winograd_guard.h does not admit keeps its pixels in place of its points, and is summed directly.
//
// Parameters: for each panel, bias[width] and, unless they are late,
// weights[Down::points][Across::points][channels][width]. Then the guard's gains[channels], padded to whole vectors.
// Then, unless the panels hold them already, the plain weights[vector][channels][kernel_h][kernel_w][kLanes].
#pragma once

#include "kernels/gemm.h"
#include "kernels/window.h"
#include "kernels/winograd_guard.h"
#include "kernels/winograd_transforms.h"

namespace nnc {
namespace {

// The weights were transformed when they were packed. winograd_late.h has the other kind.
struct EarlyWeights {
  static constexpr bool kIsLate = false;
};

template <class Geometry, class Tile, class Down, class Across, class Formula = NoFormula, class Weights = EarlyWeights>
struct Winograd {
  using Output = Epilogue<Geometry, Formula>;
  static constexpr int kPoints = Down::points * Across::points;
  static_assert(kPoints == Down::inputs * Across::inputs);

  static constexpr bool kMayBeLong = [] {
    if constexpr (__is_empty(Geometry) || kHasSizes<Geometry>) return is_long_sum(Geometry::in_channels);
    return true;
  }();

  Geometry g;

  constexpr int items() const { return blocks() * panels(); }
  constexpr size_t scratch_bytes() const {
    return sizeof(float) * kPoints * (chunks() * input_step() + product_step()) + g.block_patches * sizeof(bool);
  }

  void run(const Args& args, int begin, int end) const {
    const Output output(g, args.output(), args.inputs + 1);
    float* const inputs = static_cast<float*>(args.scratch);
    float* const products = inputs + chunks() * kPoints * input_step();
    bool* const admitted = reinterpret_cast<bool*>(products + kPoints * product_step());
    const float* const parameters = static_cast<const float*>(args.parameters);
    const float* const gains = parameters + panel_offset((panels() - 1) * Tile::kWidth + Tile::kLastWidth);
    for (int block = begin / panels(); block * panels() < end; ++block) {
      const int first = block * block_size(), count = least(block_size(), patches() - first);
      const int rows = greatest(count, divide_up(count, Tile::kRows) * Tile::kFewestRows);
      const bool admits_all = transform_inputs(args.input(), gains, first, count, inputs, admitted);
      Upcoming upcoming = {input_stream(args.input(), first + count).address,
                           output_stream(args.output(), first).address};
      for (int panel = greatest(begin - block * panels(), 0); panel < least(end - block * panels(), panels());
           ++panel) {
        const int column = panel * Tile::kWidth;
        const float* const bias = parameters + panel_offset(column);
        with_panel<Tile>(panel, g.out_channels, [&](auto vectors, int channels) NNC_INLINE_LAMBDA {
          constexpr int kWidth = vectors.value * kLanes;
          if constexpr (Weights::kIsLate) {
            Weights::template multiply<Tile>(inputs, g.block_patches, block_size(), rows, g.in_channels, bias + kWidth,
                                             products, product_step());
          } else {
            multiply<vectors.value>(inputs, rows, bias + kWidth, products, upcoming);
          }
          transform_outputs<kWidth>(products, first, count, admitted, bias, channels, output.at(0, column));
        });
        if (admits_all) continue;
        const float* const plain =
            Weights::kIsLate ? bias + kLanes
                             : gains + round_up(g.in_channels, kLanes) + ptrdiff_t(column) * taps() * g.in_channels;
        sum_directly(inputs, first, count, admitted, plain, bias, least(g.out_channels - column, Tile::kWidth),
                     output.at(0, column));
      }
    }
  }

  constexpr int patches_down() const { return divide_up(g.out_h, Down::outputs); }
  constexpr int patches_across() const { return divide_up(g.out_w, Across::outputs); }
  constexpr int patches() const { return g.batch * patches_down() * patches_across(); }
  constexpr int block_size() const { return even_block(patches(), g.block_patches); }
  constexpr int blocks() const { return divide_up(patches(), block_size()); }
  constexpr int panels() const { return divide_up(g.out_channels, Tile::kWidth); }
  constexpr int taps() const { return g.kernel_h * g.kernel_w; }
  constexpr ptrdiff_t panel_offset(int column) const {
    return ptrdiff_t(column) * (1 + (Weights::kIsLate ? taps() : kPoints) * g.in_channels);
  }

  // Scratch holds inputs[point][patch][channel], products[point][patch][width] and admitted[patch]. Each step is an odd
  // number of cache lines, so that what a transform or a tile touches together does not compete for one set of the
  // cache.
  static constexpr int odd_lines(int floats) { return (divide_up(floats, kCacheLine / 4) | 1) * (kCacheLine / 4); }
  // For late weights the inputs come in chunks of channels, one after another, and are read in order.
  constexpr int input_pitch() const {
    if constexpr (Weights::kIsLate) return Weights::kChunk;
    return g.in_channels % 128 ? round_up(g.in_channels, kLanes) : odd_lines(g.in_channels);
  }
  constexpr ptrdiff_t input_step() const {
    return Weights::kIsLate ? g.block_patches * input_pitch() : odd_lines(g.block_patches * input_pitch());
  }
  constexpr int chunks() const { return Weights::kIsLate ? g.in_channels / input_pitch() : 1; }
  constexpr ptrdiff_t input_offset(int channel) const {
    return Weights::kIsLate ? channel / input_pitch() * kPoints * input_step() + channel % input_pitch() : channel;
  }
  constexpr ptrdiff_t product_step() const { return odd_lines(g.block_patches * Tile::kWidth); }

  constexpr PatchGeometry patch_geometry() const {
    return {g.in_h,       g.in_w,     g.in_channels, g.in_pitch,     g.kernel_h,   g.kernel_w,
            g.stride_h,   g.stride_w, Down::inputs,  Across::inputs, input_step(), kPoints * input_step(),
            input_pitch()};
  }

  struct Place {
    int image, y, x;    // Of a patch's first output.
    int height, width;  // Of the outputs that exist.
  };
  constexpr Place place(int patch) const {
    const int row = patch / patches_across();
    const int y = row % patches_down() * Down::outputs, x = patch % patches_across() * Across::outputs;
    return {row / patches_down(), y, x, least(Down::outputs, g.out_h - y),
            g.out_w % Across::outputs ? least(Across::outputs, g.out_w - x) : Across::outputs};
  }
  constexpr ptrdiff_t first_pixel(const Place& at) const {
    return (ptrdiff_t(at.image) * g.out_h + at.y) * g.out_w + at.x;
  }

  // A block's products hide the fetching of its own output and of the next block's input. Both streams run through
  // whole rows in order, so they keep a row of patches ahead unless blocks end with rows.
  struct Upcoming {
    uintptr_t input, output;
  };
  constexpr int point_steps(int patches) const { return g.in_channels * divide_up(patches, Tile::kRows); }
  // Its pace is the same at every size.
  NNC_INLINE Stream stream(const float* tensor, ptrdiff_t offset, ptrdiff_t per_patch_row, ptrdiff_t per_patch,
                           int first) const {
    const int patch = first + (block_size() % patches_across() ? patches_across() : 0);
    return Stream::over(tensor, offset + per_patch_row * patch / patches_across(), per_patch * g.block_patches,
                        ptrdiff_t(point_steps(g.block_patches)) * panels() * kPoints);
  }
  NNC_INLINE Stream input_stream(const float* input, int first) const {
    const ptrdiff_t pixel = g.prefetch_input ? g.in_pitch : 0, column = Down::outputs * g.stride_h * pixel;
    return stream(input, (g.kernel_h - g.stride_h - g.pad_top) * pixel * g.in_w, column * g.in_w,
                  column * Across::outputs * g.stride_w, first);
  }
  NNC_INLINE Stream output_stream(const float* output, int first) const {
    const ptrdiff_t column = g.prefetch_output ? ptrdiff_t(Down::outputs) * g.out_pitch : 0;
    return stream(output, 0, column * g.out_w, column * Across::outputs, first);
  }

  // Returns whether every patch was admitted.
  NNC_NOINLINE bool transform_inputs(const float* input, const float* gains, int first, int count, float* inputs,
                                     bool* admitted) const {
    bool admits_all = true;
    for (int patch = 0; patch < count; ++patch) {
      const Place at = place(first + patch);
      const auto rows = ImageRows<>::of(g, input, at.image);
      const int top = at.y * g.stride_h - g.pad_top, left = at.x * g.stride_w - g.pad_left;
      Floats energy = splat(0);
      for_each_vector(g.in_channels, [&](int channel, int lanes) NNC_INLINE_LAMBDA {
        Floats halfway[Down::inputs][Across::points];
        NNC_ROLLED for (int i = 0; i < Down::inputs; ++i) {
          const auto keep = [&](int j, Floats x) NNC_INLINE_LAMBDA { halfway[i][j] = x; };
          if (unsigned(top + i) >= unsigned(g.in_h)) {
            NNC_UNROLL for (int j = 0; j < Across::points; ++j) keep(j, splat(0));
            continue;
          }
          const float* const row = rows[top + i] + channel;
          Floats squares = splat(0);
          to_points<Across>(
              [&](int j) NNC_INLINE_LAMBDA {
                const Floats x = unsigned(left + j) < unsigned(g.in_w)
                                     ? load(row + (ptrdiff_t(left) + j) * g.in_pitch, lanes)
                                     : splat(0);
                squares = j ? mul_add(x, x, squares) : x * x;
                return x;
              },
              keep);
          energy = mul_add(squares, load(gains + channel), energy);
        }
        float* to = inputs + patch * input_pitch() + input_offset(channel);
        NNC_ROLLED for (int j = 0; j < Across::points; ++j, to += input_step()) {
          to_points<Down>([&](int i) NNC_INLINE_LAMBDA { return halfway[i][j]; },
                          [&](int i, Floats x) NNC_INLINE_LAMBDA { store(to + i * Across::points * input_step(), x); });
        }
      });
      const Patch pixels = {patch_geometry(), rows.first, gains, top, left, at.height, at.width};
      admitted[patch] = pixels.is_even(Patch::total(energy));
      if (!admitted[patch]) Patch(pixels).copy_to(inputs + patch * input_pitch()), admits_all = false;
    }
    return admits_all;
  }

  template <int Vectors>
  NNC_NOINLINE void multiply(const float* inputs, int count, const float* weights, float* products,
                             Upcoming& upcoming) const {
    constexpr int kWidth = Vectors * kLanes;
    const int tiles = divide_up(count, Tile::kRows), rows_each = count / tiles, taller = count % tiles;
    const int ahead = g.in_channels * kWidth, steps = point_steps(block_size());
    Lookahead lookahead;
    lookahead.input = {upcoming.input, input_stream(nullptr, 0).step};
    lookahead.output = {upcoming.output, output_stream(nullptr, 0).step};
    for (int point = 0; point < kPoints; ++point, weights += g.in_channels * kWidth) {
      lookahead.weights = Stream::over(weights, ahead, ahead, steps);
      for (int tile = 0, patch = 0; tile < tiles; ++tile) {
        with_height<Tile>(rows_each + (tile < taller), [&](auto rows) NNC_INLINE_LAMBDA {
          const ptrdiff_t after = tile + 1 < tiles ? (patch + rows.value) * input_pitch() : input_step();
          lookahead.next_tile =
              Stream::over(inputs, point * input_step() + after, Tile::kRows * input_pitch(), g.in_channels);
          Accumulators<rows.value, Vectors> sums;
          sums.clear();
          Totals<rows.value, Vectors, kMayBeLong> totals;
          sums.accumulate(inputs + point * input_step() + patch * input_pitch(), input_pitch(), weights, g.in_channels,
                          lookahead, totals);
          totals.finish(sums.at);
          sums.write(products + point * product_step() + patch * kWidth);
          patch += rows.value;
        });
      }
    }
    upcoming = {lookahead.input.address, lookahead.output.address};
  }

  template <int Width>
  NNC_INLINE void transform_outputs(const float* products, int first, int count, const bool* admitted,
                                    const float* bias, int channels, const Output& output) const {
    for (int patch = 0; patch < count; ++patch) {
      if (!admitted[patch]) continue;
      const Place at = place(first + patch);
      const Output corner = output.at(first_pixel(at));
      for_each_vector(channels, [&](int channel, int lanes) NNC_INLINE_LAMBDA {
        Floats halfway[Down::outputs][Across::points];
        const float* from = products + patch * Width + channel;
        NNC_ROLLED for (int j = 0; j < Across::points; ++j, from += product_step()) {
          from_points<Down>([&](int i) NNC_INLINE_LAMBDA { return load(from + i * Across::points * product_step()); },
                            [&](int i, Floats x) NNC_INLINE_LAMBDA { halfway[i][j] = x; });
        }
        const Floats offset = load(bias + channel);
        NNC_ROLLED for (int i = 0; i < at.height; ++i) {
          from_points<Across>([&](int j) NNC_INLINE_LAMBDA { return halfway[i][j]; },
                              [&](int j, Floats x) NNC_INLINE_LAMBDA {
                                if (j < at.width) corner.write(ptrdiff_t(i) * g.out_w + j, channel, x + offset, lanes);
                              });
        }
      });
    }
  }

  NNC_NOINLINE void sum_directly(const float* inputs, int first, int count, const bool* admitted, const float* weights,
                                 const float* bias, int channels, const Output output) const {
    NNC_ROLLED for (int channel = 0; channel < channels;
                    channel += kLanes, weights += g.in_channels * taps() * kLanes) {
      NNC_ROLLED for (int patch = 0; patch < count; ++patch) {
        if (admitted[patch]) continue;
        const Place at = place(first + patch);
        const Output corner = output.at(first_pixel(at));
        const int outputs = at.height * at.width;
        float sums[round_up(Down::outputs * Across::outputs, kDirectOutputs) * kLanes];
        sum_patch(patch_geometry(), inputs + patch * input_pitch(), outputs, at.width, weights, sums);
        NNC_ROLLED for (int k = 0; k < outputs; ++k) {
          const Floats sum = load(sums + k * kLanes) + load(bias + channel);
          corner.write(ptrdiff_t(k / at.width) * g.out_w + k % at.width, channel, sum, channels - channel);
        }
      }
    }
  }
};

}  // namespace
}  // namespace nnc
