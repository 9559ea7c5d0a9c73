// The kernels of ../kernels, instantiated for a geometry that is known only at run time. Only cpu/kernels/ is compiled
// for the target's instruction set.
#pragma once

#include "base/span.h"
#include "target.h"

namespace nnc::rt {

// kernels/window.h, conv_blocks.h and conv.h explain the members.
struct Geometry {
  int batch, in_h, in_w, in_channels, in_pitch, out_h, out_w, out_channels, out_pitch, operand_pitch[1];
  int kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w, pad_top, pad_left;
  int groups, block_rows, block_tiles, passes;
  bool staged, prefetch_weights, prefetch_tile;
  int input_zero, weight_zero;
  // The result is clamped to these. An integer one is first moved by its zero point.
  float low, high;
  int output_zero;
};

struct Operands {
  const void* input;
  const void* operand;  // Of the epilogue: what is added to floats, or the multipliers of integers.
  void* output;
  const void* parameters;
};

struct Kernel {
  int (*items)(const Geometry& geometry);
  size_t (*scratch_bytes)(const Geometry& geometry);
  void (*run)(const Geometry& geometry, const Operands& operands, void* scratch, int begin, int end);
};

struct TiledKernel {
  int rows, fewest_rows, vectors;
  Kernel kernel;
};

// Each list has a tile that fits any width. Quads exist only if the target has NNC_QUAD_PRODUCT.
extern const Span<const TiledKernel> kFloatConvs, kInt8Convs, kUint8Convs, kQuadConvs;
extern const Span<const TiledKernel> kFloatProducts;   // Only where is_one_product holds.
extern const Span<const TiledKernel> kDeepFloatConvs;  // Where is_deep_layer holds.

enum class Element { kFloat, kInt8, kUint8 };

Kernel depthwise_kernel(Element element, const Geometry& geometry);
Kernel max_pool_kernel(Element element);
Kernel average_pool_kernel();  // Of floats.

}  // namespace nnc::rt
