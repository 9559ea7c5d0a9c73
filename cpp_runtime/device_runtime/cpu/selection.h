// Which layers run on the kernels that compiled artifacts use too.
#pragma once

#include "plan/step.h"

namespace nnc::rt {

inline bool is_filter(Op op) { return op == Op::CONV_2D || op == Op::DEPTHWISE_CONV_2D || op == Op::FULLY_CONNECTED; }
inline bool is_clamp(Activation activation) {
  return activation >= Activation::kNone && activation <= Activation::kRelu6;
}

bool has_shared_kernel(const Layer& layer);
bool takes_residual(const Layer& layer);

// Packs the layer's weights.
Step* shared_kernel_step(const Layer& layer, Heap& heap, Error& error);

}  // namespace nnc::rt
