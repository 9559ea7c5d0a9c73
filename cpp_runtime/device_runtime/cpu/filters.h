// Convolutions, depthwise ones and dense layers, as the shared kernels see them.
#pragma once

#include "cpu/kernels.h"
#include "cpu/packing.h"
#include "graph/operator.h"

namespace nnc::rt {

// A kernel, and all that it needs besides the layer's tensors.
struct Call {
  Kernel kernel;
  Geometry geometry;
  const void* parameters;
  const void* operand;  // Unless the layer has a residual.
};

// Whether the types fit, the weights are constant and no integer sum can overflow.
bool is_packable(const Layer& layer);
bool is_depthwise(const Layer& layer);

// `call` has the layer's window. This chooses the kernel and packs the weights.
bool plan_filter(const Layer& layer, Call& call, Heap& heap, Error& error);

}  // namespace nnc::rt
