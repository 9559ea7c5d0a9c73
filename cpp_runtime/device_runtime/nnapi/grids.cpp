#include "nnapi/grids.h"

#include <math.h>

namespace nnc::rt::nnapi {
namespace {

bool require_grid(const OperandType& x, const char* what, double scale, int32_t zero_point, Error& error) {
  constexpr double kRounding = 1e-3;
  if (fabs(x.scale - scale) <= kRounding * scale && x.zero_point == zero_point) return true;
  return error.invalid("its %s needs the scale %g and the zero point %d, not %g and %d", what, scale, zero_point,
                       x.scale, x.zero_point);
}

}  // namespace

bool check_grids(const Operation& operation, Span<const Operand> operands, Error& error) {
  const auto input = [&](size_t k) -> const OperandType& { return operands[operation.inputs[k]].type; };
  const auto results = [&](double scale, int32_t zero_point) {
    for (size_t k = 0; k < (operation.signature->op == Op::SPLIT ? operation.outputs.size : 1); ++k) {
      if (!require_grid(operands[operation.outputs[k]].type, "output", scale, zero_point, error)) return false;
    }
    return true;
  };
  size_t first = 0;
  while (first < operation.inputs.size && input(first).code != ANEURALNETWORKS_TENSOR_QUANT8_ASYMM) ++first;
  if (first == operation.inputs.size) return true;
  const OperandType& x = input(first);
  // clang-format off
  switch (operation.signature->op) {
    case Op::CONV_2D: case Op::DEPTHWISE_CONV_2D: case Op::FULLY_CONNECTED: case Op::TRANSPOSE_CONV:
      return input(1).code != x.code ||
             require_grid(input(2), "bias, in steps of the input's scale times the weights',",
                          double(x.scale) * input(1).scale, 0, error);
    case Op::LOGISTIC: case Op::SOFTMAX:
      return results(1. / 256, 0);
    case Op::L2_NORMALIZATION: case Op::TANH:
      return results(1. / 128, 128);
    case Op::AVERAGE_POOL_2D: case Op::BATCH_TO_SPACE_ND: case Op::CHANNEL_SHUFFLE: case Op::DEPTH_TO_SPACE:
    case Op::EMBEDDING_LOOKUP: case Op::EXPAND_DIMS: case Op::GATHER: case Op::HASHTABLE_LOOKUP: case Op::MAX_POOL_2D:
    case Op::MEAN: case Op::PAD: case Op::PADV2: case Op::REDUCE_MAX: case Op::REDUCE_MIN: case Op::RELU:
    case Op::RELU6: case Op::RELU_N1_TO_1: case Op::RESHAPE: case Op::RESIZE_BILINEAR: case Op::RESIZE_NEAREST_NEIGHBOR:
    case Op::ROI_POOLING: case Op::SLICE: case Op::SPACE_TO_BATCH_ND: case Op::SPACE_TO_DEPTH: case Op::SPLIT:
    case Op::SQUEEZE: case Op::STRIDED_SLICE: case Op::TILE: case Op::TOPK_V2: case Op::TRANSPOSE:
      return results(x.scale, x.zero_point);
    default:
      return true;
  }
  // clang-format on
}

}  // namespace nnc::rt::nnapi
