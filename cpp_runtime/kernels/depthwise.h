// Depthwise convolution. A work item is an output row; a register tile is Pixels outputs of a slice of the channels.
// The last tile of a row has LastPixels. With a geometry that is known only at run time it is repeated as needed, and
// may overlap the one before: the row must be that wide, and the output must not be an operand.
//
// With a LastPixels of 0, a row of any width is cut evenly into tiles of up to Pixels. The geometry then has the
// constants overhang[2]: the most padding that a row's windows read, on its left and on its right.
//
// A few channels would leave most lanes idle. So a Group of neighbouring pixels may count as one, with all their
// channels. That needs no gaps between the pixels of any tensor, and a stride of 1 across unless the slice is an
// IntegerSlice. The parameters are those of a whole group.
//
// Parameters: for each slice, bias[width] in the order of its sums, and weights[kernel_h][kernel_w][width].
#pragma once

#include "kernels/depthwise_slices.h"
#include "kernels/gemm.h"
#include "kernels/window.h"

namespace nnc {
namespace {

template <class Geometry, int Pixels, int LastPixels = 1, class Formula = NoFormula, class Slice = FloatSlice,
          int Group = 1>
struct Depthwise {
  using Input = typename Slice::Input;
  using Output = Epilogue<Geometry, Formula>;
  using Sum = typename Slice::Sum;
  using Weight = typename Slice::Weight;
  using Sums = LanesOf<Sum>[Slice::kVectors * kSumsInLane<Slice>];
  static constexpr int kWidth = Slice::kVectors * kLanesOf<Sum>;
  static constexpr int kMostInGroup = 4 * kWidth;  // Channels.

  Geometry g;

  constexpr int items() const { return g.batch * g.out_h; }

  void run(const Args& args, int begin, int end) const { run_rows(*this, args, begin, end); }

  template <class Rows>
  NNC_INLINE void row(const Rows& rows, int y, const void* parameters, void*, const Output& output) const {
    if constexpr (Group > 1) {
      grouped_row(rows, y, parameters, output);
    } else if constexpr (LastPixels > 0) {
      known_row(rows, y, parameters, output);
    } else {
      const int tiles = divide_up(g.out_w, Pixels), each = g.out_w / tiles, wider = g.out_w % tiles;
      NNC_ROLLED for (int k = 0, x = 0; k < tiles; ++k) {
        with_height<Tile<Pixels, 1>>(each + (k < wider), [&](auto pixels) NNC_INLINE_LAMBDA {
          tile<pixels.value>(rows, y, x, true, parameters, output);
          x += pixels.value;
        });
      }
    }
  }

  // The first and the last tile stand apart so that their position, and with it every test for padding, is constant.
  template <class Rows>
  NNC_INLINE void known_row(const Rows& rows, int y, const void* parameters, const Output& output) const {
    const int whole = (g.out_w - 1) / Pixels * Pixels;
    const bool first_is_padded = g.pad_left > 0 && whole > 0;
    const int inner = first_is_padded ? Pixels : 0;
    const bool inner_is_padded = inner * g.stride_w < g.pad_left ||
                                 (whole - 1) * g.stride_w + (g.kernel_w - 1) * g.dilation_w - g.pad_left >= g.in_w;
    if (first_is_padded) tile<Pixels>(rows, y, 0, true, parameters, output);
    NNC_ROLLED for (int x = inner; x < whole; x += Pixels)
        tile<Pixels>(rows, y, x, inner_is_padded, parameters, output);
    for (int x = whole; x < g.out_w; x += LastPixels) {
      tile<LastPixels>(rows, y, least(x, g.out_w - LastPixels), true, parameters, output);
    }
  }

  // Pixels that meet padding, or are left over, go one by one. The operands that have one value for each channel are
  // repeated for a group.
  template <class Rows>
  NNC_INLINE void grouped_row(const Rows& rows, int y, const void* parameters, Output output) const {
    alignas(Floats) char repeated[greatest(Output::kOperands, 1)][kMostInGroup * sizeof(float)];
    NNC_UNROLL for (int k = 0; k < Output::kOperands; ++k) {
      if (g.operand_pitch[k] != 0) continue;
      const size_t bytes = g.in_channels * Output::Types::size(k + 1);
      for (int i = 0; i < Group; ++i) __builtin_memcpy(repeated[k] + i * bytes, output.operands[k], bytes);
      output.operands[k] = repeated[k];
    }
    const int first = least(divide_up(g.pad_left, g.stride_w), g.out_w);
    const int starts = greatest(g.in_w + g.pad_left - (g.kernel_w - 1) * g.dilation_w, 0);
    const int inside = least(divide_up(starts, g.stride_w), g.out_w) - first;
    const int groups = greatest(inside, 0) / Group, whole = groups - groups % Pixels;
    NNC_ROLLED for (int k = 0; k < whole; k += Pixels)
        tile<Pixels, Group>(rows, y, first + k * Group, false, parameters, output);
    NNC_ROLLED for (int k = whole; k < groups; ++k)
        tile<1, Group>(rows, y, first + k * Group, false, parameters, output);
    NNC_ROLLED for (int k = 0; k < g.out_w - groups * Group; ++k) {
      tile<1>(rows, y, k < first ? k : k + groups * Group, true, parameters, output);
    }
  }

  // Of a tile's columns, only those within the overhang of its ends need the test.
  template <int Count>
  NNC_INLINE bool is_padding(int left, ptrdiff_t offset) const {
    if constexpr (LastPixels > 0) {
      return left + offset < 0 || left + offset >= g.in_w;
    } else {
      const ptrdiff_t from_end = ptrdiff_t(Count - 1) * g.stride_w + (g.kernel_w - 1) * g.dilation_w - offset;
      return (offset < g.overhang[0] && left + offset < 0) || (from_end < g.overhang[1] && left + offset >= g.in_w);
    }
  }

  // Each of its Count pixels stands for Together neighbours.
  template <int Count, int Together = 1, class Rows>
  NNC_INLINE void tile(const Rows& rows, int y, int x, bool padded, const void* parameters,
                       const Output& output) const {
    const int top = y * g.stride_h - g.pad_top, left = x * g.stride_w - g.pad_left;
    const Taps taps = Taps::down(g, y);
    const ptrdiff_t channel_bytes = sizeof(Sum) + sizeof(Weight) * g.kernel_h * g.kernel_w;
    for_each_vector<kWidth>(Together * g.in_channels, [&](int channel, int count) NNC_INLINE_LAMBDA {
      const char* const bias = static_cast<const char*>(parameters) + channel * channel_bytes;
      const Weight* const weights = reinterpret_cast<const Weight*>(bias + sizeof(Sum) * kWidth);
      Sums sums[Count];
      NNC_UNROLL for (int i = 0; i < Count; ++i) Slice::start(sums[i], bias);
      if constexpr (Slice::kSlides) {
        add_padded_rows(sums, taps, weights);
        // A loop that seems as short as this one would lose its registers to the loops around it.
        NNC_ROLLED for (int ky = taps.begin; __builtin_expect_with_probability(ky < taps.end, true, 0.99); ++ky) {
          slide<Together>(sums, rows[top + ky * g.dilation_h] + channel, left, padded, count,
                          weights + ky * g.kernel_w * kWidth);
        }
      } else {
        Totals<Count, Slice::kVectors, Slice::kSumsInBlocks, kLanesOf<Sum>> totals;
        NNC_ROLLED for (int ky = taps.begin; ky < taps.end; ++ky) {
          const Input* input = rows[top + ky * g.dilation_h] + channel + ptrdiff_t(left) * g.in_pitch;
#if defined(__x86_64__)
          asm("" : "+r"(input));  // Otherwise g++ keeps each tap's offset in a register of its own.
#endif
          totals.in_blocks(sums, g.kernel_w, [&](int first, int length) NNC_INLINE_LAMBDA {
            NNC_UNROLL_SHORT for (int kx = first; kx < first + length; ++kx) {
              const auto weight = Slice::weights(weights + (ky * g.kernel_w + kx) * kWidth);
              NNC_UNROLL for (int i = 0; i < Count; ++i) {
                const ptrdiff_t offset = ptrdiff_t(i) * Together * g.stride_w + kx * g.dilation_w;
                if (padded && is_padding<Count>(left, offset)) continue;
                Slice::add(sums[i], gather<Together>(input + offset * g.in_pitch, channel, count), weight);
              }
            }
          });
        }
        totals.finish(sums);
      }
      NNC_UNROLL for (int i = 0; i < Count; ++i) Slice::put_in_order(sums[i]);
      if constexpr (Together == 1) {
        output.at(x, channel).write(sums, count);
      } else {
        NNC_UNROLL for (int i = 0; i < Count; ++i) output.at(x, channel).write_pixel(i * Together, sums[i], count);
      }
    });
  }

  // A stride sets a group's inputs apart. Each then falls into its own lanes in a load that starts further on.
  template <int Together>
  NNC_INLINE auto gather(const Input* from, int channel, int count) const {
    auto x = Slice::input(g, from, count);
    if constexpr (Together > 1 && kIsInteger<Sum>) {
      if (g.stride_w == 1) return x;
      decltype(x) channels{};  // Not spelt Shorts, which a Cortex-M4 cannot index.
      NNC_UNROLL for (int k = 0; k < kWidth; ++k) channels[k] = int16_t(k);
      NNC_UNROLL for (int i = 1; i < Together; ++i) {
        const auto further = Slice::input(g, from + i * (g.stride_w - 1) * g.in_channels, count);
        x = channels >= int16_t(i * g.in_channels - channel) ? further : x;
      }
    }
    return x;
  }

  // The rows of padding add the same to every pixel.
  template <int Count>
  NNC_INLINE void add_padded_rows(Sums (&sums)[Count], Taps taps, const Weight* weights) const {
    const int inside = taps.count();
    if (__builtin_expect(inside == g.kernel_h, true)) return;
    NNC_ROLLED for (int k = inside; k < g.kernel_h; ++k) {
      const int ky = k - inside < taps.begin ? k - inside : k;
      NNC_UNROLL_SHORT for (int kx = 0; kx < g.kernel_w; ++kx) {
        Slice::add(sums[0], Slice::padding(g), Slice::weights(weights + (ky * g.kernel_w + kx) * kWidth));
      }
    }
    NNC_UNROLL for (int i = 1; i < Count; ++i) sums[i][0] = sums[0][0];
  }

  // Adds one row of the window, three taps at a time, going from left to right through the input. So a column is
  // loaded once for all three, and only one is in a register.
  template <int Together, int Count>
  NNC_INLINE void slide(Sums (&sums)[Count], const Input* input, int left, bool padded, int count,
                        const Weight* weights) const {
    constexpr int kTaps = 3;
    const int lag = Together * g.stride_w == g.dilation_w;  // Then a column is the next tap of the pixel before.
    NNC_UNROLL_SHORT for (int first = 0; first < g.kernel_w; first += kTaps) {
      // Not {}: for Helium, g++ 12 loads that in more bytes than it counts, and a short branch may then fall short.
      LanesOf<Sum> x = splat_as(Sum()), factors[kTaps] = {x, x, x};
      ptrdiff_t loaded = -1;
      NNC_UNROLL for (int step = 0; step < Count + kTaps - 1; ++step) {
        NNC_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          const int i = step - tap * lag, kx = first + tap;
          if (i < 0 || i >= Count || kx >= g.kernel_w) continue;
          const ptrdiff_t offset = ptrdiff_t(i) * Together * g.stride_w + kx * g.dilation_w;
          if (offset != loaded) {
            x = padded && is_padding<Count>(left, offset)
                    ? Slice::padding(g)
                    : Slice::input(g, input + (left + offset) * g.in_pitch, count);
            loaded = offset;
          }
          if (i == 0) factors[tap] = Slice::weights(weights + kx * kWidth);
          Slice::add(sums[i], x, factors[tap]);
        }
      }
    }
  }
};

}  // namespace
}  // namespace nnc
