#include "cpu/blocking.h"

#include "simd/common.h"

namespace nnc::rt {
namespace {

// In cycles, for one row of pixels.
double cost(const TiledKernel& tile, int pixels, int columns, int steps, int step_depth) {
  const int tiles = divide_up(pixels, tile.rows), rows = pixels / tiles, taller = pixels % tiles;
  if (rows < tile.fewest_rows) return __builtin_inf();
  const auto cycles = [&](int height) {
    const auto [once, per_step] = kTileCycles[step_depth / 2][height - 1][tile.vectors - 1];
    return once + double(steps) * per_step;
  };
  const double panel = (tiles - taller) * cycles(rows) + (taller ? taller * cycles(rows + 1) : 0);
  return panel * divide_up(columns, tile.vectors * NNC_LANES);
}

// The size of equal blocks of up to `most` that cover `count`: one, or a number that two threads can share.
int even_block(int count, int64_t most) {
  const int blocks = divide_up(count, int(smaller<int64_t>(larger<int64_t>(most, 1), count)));
  return divide_up(count, blocks > 1 ? blocks + blocks % 2 : 1);
}

// Every block reads all the weights, so it is small only if they stay in the cache.
void choose_block(Geometry& g, int tile_rows, int step_depth, int64_t weight_bytes) {
  const int taps = g.kernel_h * g.kernel_w, row_tiles = divide_up(g.out_w, tile_rows);
  const int64_t tile_bytes = int64_t(4 / step_depth) * g.in_channels * tile_rows * least(g.stride_h * g.stride_w, taps);
  int64_t tiles = kCacheBytes * 3 / 8 / tile_bytes;
  if (weight_bytes <= kCacheBytes / 4) {
    const int64_t size = kFirstLevelBlock * (g.staged && taps > 1 ? 4 : 1);  // Staged blocks overlap.
    tiles = smaller<int64_t>(size / tile_bytes, divide_up(g.batch * g.out_h * row_tiles, kFewestBlocks));
    if (step_depth == 2)
      tiles = larger(tiles, smaller<int64_t>(kPixelsPerWidening / tile_rows, kCacheBytes / 4 / tile_bytes));
  }
  if (2 * tiles < row_tiles || g.out_h == 1) {
    const int fewest = g.staged ? divide_up(4 * ((g.kernel_w - 1) * g.dilation_w + 1), tile_rows * g.stride_w) : 0;
    g.block_rows = 1, g.block_tiles = even_block(row_tiles, larger<int64_t>(tiles, fewest));
  } else {
    g.block_rows = even_block(g.out_h, tiles / row_tiles), g.block_tiles = row_tiles;
  }
}

// The cache must hold a block's input and partial sums, a pass of one panel's weights, and the next.
int choose_passes(const Geometry& g, const TiledKernel& tile, int steps) {
  const int64_t pixels = int64_t(g.block_rows) * g.block_tiles * tile.rows;
  if (pixels == tile.rows || 4 * pixels * g.out_channels > kCacheBytes / 4) return 1;
  const int64_t wanted = 1 + (int64_t(4) * steps * tile.vectors * NNC_LANES - 1) / (kCacheBytes / 8);
  const int whole = g.kernel_h * g.kernel_w == 1 ? steps : g.kernel_h;
  int passes = 1;
  for (int next = 2; passes < wanted && next < 4 * wanted; ++next) passes = whole % next ? passes : next;
  return passes;
}

}  // namespace

bool reads_padding(const Geometry& g) {
  return g.pad_top > 0 || g.pad_left > 0 || (g.out_h - 1) * g.stride_h + (g.kernel_h - 1) * g.dilation_h >= g.in_h ||
         (g.out_w - 1) * g.stride_w + (g.kernel_w - 1) * g.dilation_w >= g.in_w;
}

bool is_one_product(const Geometry& g) {
  const int sizes[] = {g.batch, g.in_h, g.out_h, g.groups, g.kernel_h, g.kernel_w, g.stride_w};
  for (const int size : sizes) {
    if (size != 1) return false;
  }
  return !reads_padding(g);
}

const TiledKernel& block_convolution(Geometry& g, Span<const TiledKernel> kernels, int step_depth) {
  const int depth = g.kernel_h * g.kernel_w * (g.in_channels / g.groups), columns = g.out_channels / g.groups;
  const int steps = runs_of(g) * divide_up(depth / runs_of(g), step_depth);
  const TiledKernel* best = kernels.data;
  for (const TiledKernel& each : kernels) {
    if (cost(each, g.out_w, columns, steps, step_depth) < cost(*best, g.out_w, columns, steps, step_depth))
      best = &each;
  }
  const int element_bytes = step_depth == 1 ? 4 : 1;
  const int64_t weight_bytes = int64_t(depth) * g.out_channels * element_bytes;
  g.staged = step_depth > 1 || reads_padding(g);
  choose_block(g, best->rows, step_depth, weight_bytes);
  g.passes = choose_passes(g, *best, steps);
  // A single tile reads each weight once, in order. There is no time to hide a second stream in.
  const bool streams_weights = kFollowsStreams && g.batch * g.out_h * g.out_w <= best->rows;
  g.prefetch_weights = weight_bytes > 2 * kFirstLevelBlock && !streams_weights;
  g.prefetch_tile = int64_t(g.batch) * g.out_h * g.out_w * g.out_channels * element_bytes > kCacheBytes / 2;
  return *best;
}

}  // namespace nnc::rt
