// How a direct convolution is cut into tiles, blocks and passes: the rules of nnc/backends/cpu/direct.py.
#pragma once

#include "cpu/kernels.h"

namespace nnc::rt {

bool reads_padding(const Geometry& g);

// One row of pixels, each multiplied by the same matrix.
bool is_one_product(const Geometry& g);

// A run is the taps that adjoin in memory.
inline int runs_of(const Geometry& g) { return g.kernel_h * (g.dilation_w == 1 && g.groups == 1 ? 1 : g.kernel_w); }

// Chooses among `kernels`, and fills in the rest of the geometry. A step of the product takes `step_depth` factors.
const TiledKernel& block_convolution(Geometry& g, Span<const TiledKernel> kernels, int step_depth);

}  // namespace nnc::rt
