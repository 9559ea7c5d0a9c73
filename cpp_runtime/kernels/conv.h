// Direct convolution, and with a 1x1 window the dense layer.
//
// A tile is a run of pixels in one output row, so each tap is a constant offset from one pointer. A work item is one
// panel of output channels for one block of tiles. The geometry adds to window.h's:
//
//   groups
//   block_tiles   tiles in a block; if `staged`, whole rows of them
//   staged        a block's input rows are first copied to scratch, with their padding; otherwise there is none
//   passes        a depth too large for the cache is taken in this many parts, with partial sums kept in scratch:
//                 a divisor of kernel_h or, for a 1x1 window, of the channels
//   prefetch_weights   whether to fetch the next panel during this one
//   prefetch_input, prefetch_output   likewise the next block's
//   prefetch_tile   or else a tile's output and operands, as it starts
//
// Parameters: for each group and panel, bias[width] and weights[kernel_h][kernel_w][channels][width].
#pragma once

#include "kernels/gemm.h"
#include "kernels/window.h"

namespace nnc {
namespace {

template <class Geometry, class Tile, class Formula = NoFormula>
struct Conv {
  using Output = Epilogue<Geometry, Formula>;

  Geometry g;

  constexpr int items() const { return g.batch * blocks() * panels(); }
  constexpr size_t scratch_bytes() const { return sizeof(float) * (partial_floats() + staged_floats()); }

  void run(const Args& args, int begin, int end) const {
    const Output output(g, args.output(), args.inputs + 1);
    for (int block = begin / panels(); block * panels() < end; ++block) {
      const int image = block / blocks(), first_tile = block % blocks() * g.block_tiles;
      const int y = first_tile / row_tiles(), skipped = y * row_tiles();
      compute(ImageRows::of(g, args.input(), image), y, first_tile - skipped,
              least(first_tile + g.block_tiles, g.out_h * row_tiles()) - skipped, greatest(begin - block * panels(), 0),
              least(end - block * panels(), panels()), static_cast<const float*>(args.parameters),
              static_cast<float*>(args.scratch), output.at((ptrdiff_t(image) * g.out_h + y) * g.out_w));
    }
  }

  // Unless it is staged, the window must be one row high.
  template <class Rows>
  NNC_INLINE void row(const Rows& rows, int y, const float* parameters, float* scratch, const Output& output) const {
    compute(rows, y, 0, row_tiles(), 0, panels(), parameters, scratch, output);
  }

  constexpr int row_tiles() const { return divide_up(g.out_w, Tile::kRows); }
  constexpr int blocks() const { return divide_up(g.out_h * row_tiles(), g.block_tiles); }
  constexpr int group_inputs() const { return g.in_channels / g.groups; }
  constexpr int group_outputs() const { return g.out_channels / g.groups; }
  constexpr int group_panels() const { return divide_up(group_outputs(), Tile::kWidth); }
  constexpr int panels() const { return g.groups * group_panels(); }
  constexpr int depth() const { return g.kernel_h * g.kernel_w * group_inputs(); }
  constexpr ptrdiff_t block_steps() const { return ptrdiff_t(g.block_tiles) * panels() * depth(); }
  constexpr int pass_depth() const { return depth() / g.passes; }
  constexpr ptrdiff_t pass_floats() const { return ptrdiff_t(pass_depth()) * Tile::kWidth; }
  constexpr ptrdiff_t panel_offset(int panel) const {
    return (ptrdiff_t(panel) * Tile::kWidth - panel / group_panels() * (Tile::kWidth - Tile::kLastWidth)) *
           (depth() + 1);
  }

  // The image that tiles read: the input itself, or the staged copy.
  constexpr int source_rows(int out_rows) const {
    return (out_rows - 1) * g.stride_h + (g.kernel_h - 1) * g.dilation_h + 1;
  }
  constexpr int source_w() const {
    return g.staged ? (g.out_w - 1) * g.stride_w + (g.kernel_w - 1) * g.dilation_w + 1 : g.in_w;
  }
  constexpr int source_pitch() const { return g.staged ? g.in_channels : g.in_pitch; }
  constexpr ptrdiff_t source_step() const { return ptrdiff_t(source_w()) * source_pitch(); }

  constexpr size_t partial_floats() const {
    return g.passes > 1 ? size_t(panels()) * g.block_tiles * Tile::kRows * Tile::kWidth : 0;
  }
  constexpr size_t staged_floats() const {
    return g.staged ? source_rows(g.block_tiles / row_tiles()) * source_step() : 0;
  }

  // One pass of one panel.
  struct Panel {
    int pass;
    const float* source;
    const float* bias;
    float* partial_sums;
  };

  // Tiles are counted, and `output` starts, from output row y.
  template <class Rows>
  NNC_INLINE void compute(const Rows& rows, int y, int first_tile, int end_tile, int first_panel, int end_panel,
                          const float* parameters, float* scratch, const Output& output) const {
    const float* source =
        g.staged ? stage(rows, y, end_tile / row_tiles(), scratch + partial_floats()) : rows[y * g.stride_h];
    Lookahead lookahead;
    if constexpr (Rows::kMayBeCold) lookahead.input = next_block_input(rows, y * row_tiles() + end_tile);
    lookahead.output = next_block_output(output.out, end_tile);
    for (int pass = 0; pass < g.passes; ++pass) {
      for (int panel = first_panel; panel < end_panel; ++panel) {
        const int group = panel / group_panels(), index = panel % group_panels();
        const Panel part = {pass, source + group * group_inputs(), parameters + panel_offset(panel),
                            g.passes > 1 ? scratch + panel * (partial_floats() / panels()) : nullptr};
        const ptrdiff_t next = panel + 1 < end_panel || pass + 1 == g.passes
                                   ? panel_offset(panel + 1) + pass * pass_floats()
                                   : panel_offset(first_panel) + (pass + 1) * pass_floats();
        lookahead.weights = Stream::over(parameters, next, g.prefetch_weights ? pass_floats() : 0,
                                         ptrdiff_t(pass_depth()) * g.block_tiles);
        with_panel<Tile>(index, group_outputs(), [&](auto vectors, int channels) NNC_INLINE_LAMBDA {
          apply<vectors.value>(part, channels, y, first_tile, end_tile, lookahead,
                               output.at(0, group * group_outputs() + index * Tile::kWidth));
        });
      }
    }
  }

  NNC_INLINE Stream next_block_input(const ImageRows& rows, int first_tile) const {
    const int y = first_tile / row_tiles() * g.stride_h - g.pad_top + greatest(source_rows(1) - g.stride_h, 0);
    const ptrdiff_t x = even_cut(first_tile % row_tiles(), row_tiles(), g.out_w) * g.stride_w;
    const ptrdiff_t floats = g.prefetch_input ? rows.step * g.stride_h * g.block_tiles / row_tiles() : 0;
    return Stream::over(rows.first, y * rows.step + x * g.in_pitch, floats, block_steps());
  }

  NNC_INLINE Stream next_block_output(const float* out, int first_tile) const {
    const ptrdiff_t pixel =
        ptrdiff_t(first_tile / row_tiles()) * g.out_w + even_cut(first_tile % row_tiles(), row_tiles(), g.out_w);
    const ptrdiff_t floats = g.prefetch_output ? ptrdiff_t(g.block_tiles) * Tile::kRows * g.out_pitch : 0;
    return Stream::over(out, pixel * g.out_pitch, floats, block_steps());
  }

  template <class Rows>
  NNC_INLINE const float* stage(const Rows& rows, int y, int out_rows, float* staged) const {
    const int left = least(g.pad_left, source_w()), inside = least(g.in_w, source_w() - left);
    for (int row = 0; row < source_rows(out_rows); ++row) {
      const int in_y = y * g.stride_h - g.pad_top + row;
      float* const to = staged + row * source_step();
      if (in_y < 0 || in_y >= g.in_h) continue;  // Tiles skip such taps.
      zero_floats(to, left * g.in_channels);
      const int run = g.in_pitch == g.in_channels ? inside : 1;
      for (int x = 0; x < inside; x += run) {
        copy_floats(to + (left + x) * g.in_channels, rows[in_y] + ptrdiff_t(x) * g.in_pitch, run * g.in_channels);
      }
      zero_floats(to + (left + inside) * g.in_channels, (source_w() - left - inside) * g.in_channels);
    }
    return staged;
  }

  template <int Vectors>
  NNC_INLINE void apply(const Panel& panel, int channels, int first_y, int first_tile, int end_tile,
                        Lookahead& lookahead, const Output& output) const {
    constexpr int kWidth = Vectors * kLanes;
    const bool first_pass = panel.pass == 0, last_pass = panel.pass == g.passes - 1;
    for (int tile = first_tile; tile < end_tile; ++tile) {
      const int y = tile / row_tiles(), x = even_cut(tile % row_tiles(), row_tiles(), g.out_w);
      const float* const pixels =
          panel.source + y * g.stride_h * source_step() + ptrdiff_t(x) * g.stride_w * source_pitch();
      const Output here = output.at(ptrdiff_t(y) * g.out_w + x);
      float* const partial = g.passes > 1 ? panel.partial_sums + (tile - first_tile) * Tile::kRows * kWidth : nullptr;
      with_height<Tile>(even_cut(tile % row_tiles() + 1, row_tiles(), g.out_w) - x, [&](auto rows) NNC_INLINE_LAMBDA {
        if (last_pass && g.prefetch_tile) {
          NNC_UNROLL for (int row = 0; row < rows.value; ++row) here.prefetch(row, channels);
        }
        Accumulators<rows.value, Vectors> sums;
        sums.read(first_pass ? panel.bias : partial, first_pass ? 0 : kWidth);
        accumulate_taps(sums, pixels, panel.bias + kWidth, first_y + y, panel.pass, lookahead);
        last_pass ? here.write(sums.at, channels) : sums.write(partial);
      });
    }
  }

  template <class Sums>
  NNC_INLINE void accumulate_taps(Sums& sums, const float* pixels, const float* weights, int y, int pass,
                                  Lookahead& lookahead) const {
    // Where the taps of a row adjoin in memory, they are one long run.
    const bool adjoining = g.dilation_w == 1 && source_pitch() == group_inputs();
    const int runs = adjoining ? 1 : g.kernel_w, run_length = depth() / (g.kernel_h * runs);
    // A pass takes some of the window's rows or, if there is only one, some of the channels.
    const int pass_rows = divide_up(g.kernel_h, g.passes), first_row = g.kernel_h > 1 ? pass * pass_rows : 0;
    const int length = g.kernel_h > 1 ? run_length : run_length / g.passes,
              first_channel = g.kernel_h > 1 ? 0 : pass * length;
    const Taps rows =
        g.staged ? Taps::inside(y * g.stride_h - g.pad_top, g.kernel_h, g.dilation_h, g.in_h) : Taps{0, g.kernel_h};
    const int end_row = least(first_row + pass_rows, rows.end);
    NNC_ROLLED for (int ky = greatest(first_row, rows.begin); ky < end_row; ++ky) {
      NNC_ROLLED for (int kx = 0; kx < runs; ++kx) {
        sums.accumulate(pixels + ky * g.dilation_h * source_step() + kx * g.dilation_w * source_pitch() + first_channel,
                        g.stride_w * source_pitch(),
                        weights + ptrdiff_t((ky * runs + kx) * run_length + first_channel) * Sums::kWidth, length,
                        lookahead);
      }
    }
  }
};

}  // namespace
}  // namespace nnc
