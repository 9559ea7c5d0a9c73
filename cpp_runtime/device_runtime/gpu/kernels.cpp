#include "gpu/kernels.h"

namespace nnc::rt::gpu {
namespace {

// Kernels count in 32 bits. This leaves room for padding to whole vectors.
constexpr int kMostElements = 1 << 28;

const Kernel* kernel_of(const Layer& layer) {
  // clang-format off
  switch (layer.op()) {
    case Op::CONV_2D: case Op::DEPTHWISE_CONV_2D: case Op::FULLY_CONNECTED: return &kFilter;
    case Op::AVERAGE_POOL_2D: case Op::MAX_POOL_2D: return &kPool;
    case Op::CONCATENATION: return &kConcatenation;
    case Op::TRANSPOSE: return &kTranspose;
    case Op::SLICE: return &kSlice;
    case Op::PAD: case Op::PADV2: return &kPad;
    case Op::MEAN: case Op::SUM: case Op::REDUCE_MAX: case Op::REDUCE_MIN: case Op::REDUCE_PROD:
    case Op::SOFTMAX: case Op::LOG_SOFTMAX: return &kLines;
    case Op::BATCH_MATMUL: return &kMatMul;
    case Op::RESIZE_BILINEAR: case Op::RESIZE_NEAREST_NEIGHBOR: return &kResize;
    default: return expression_of(layer) ? &kFormula : nullptr;
  }
  // clang-format on
}

// An expression in t.
const char* expression_of(Activation activation) {
  // clang-format off
  switch (activation) {
    case Activation::kNone: return "t";
    case Activation::kRelu: return "maximum(t, 0.0f)";
    case Activation::kRelu1: return "minimum(maximum(t, -1.0f), 1.0f)";
    case Activation::kRelu6: return "minimum(maximum(t, 0.0f), 6.0f)";
    case Activation::kTanh: return "saturating_tanh(t)";
    case Activation::kSigmoid: return "sigmoid(t)";
    default: return nullptr;
  }
  // clang-format on
}

bool fits_device(const Tensor& tensor) {
  return tensor.type == Type::kFloat32 && tensor.storage != Storage::kVariable && tensor.elements() > 0 &&
         tensor.elements() <= kMostElements;
}

}  // namespace

const char* expression_of(const Layer& layer) {
  // clang-format off
  switch (layer.op()) {
    case Op::ADD: return "x0 + x1";
    case Op::SUB: return "x0 - x1";
    case Op::MUL: return "x0 * x1";
    case Op::DIV: return "divide(x0, x1)";
    case Op::FLOOR_MOD: return "floor_mod(x0, x1)";
    case Op::MAXIMUM: return "maximum(x0, x1)";
    case Op::MINIMUM: return "minimum(x0, x1)";
    case Op::POW: return "pow(x0, x1)";
    case Op::ATAN2: return "atan2(x0, x1)";
    case Op::PRELU: return "prelu(x0, x1)";
    case Op::SQUARED_DIFFERENCE: return "(x0 - x1) * (x0 - x1)";
    case Op::RELU: return "maximum(x0, 0.0f)";
    case Op::RELU6: return "minimum(maximum(x0, 0.0f), 6.0f)";
    case Op::RELU_N1_TO_1: return "minimum(maximum(x0, -1.0f), 1.0f)";
    case Op::RELU_0_TO_1: return "minimum(maximum(x0, 0.0f), 1.0f)";
    case Op::LEAKY_RELU: return "prelu(x0, ALPHA)";
    case Op::LOGISTIC: return "sigmoid(x0)";
    case Op::TANH: return "saturating_tanh(x0)";
    case Op::HARD_SWISH: return "x0 * minimum(maximum(x0 * (1.0f / 6) + 0.5f, 0.0f), 1.0f)";
    case Op::ELU: return "select(x0, expm1(x0), x0 < 0.0f)";
    case Op::GELU:
      return layer.options.approximate ? "x0 / (1.0f + exp(-1.5957691216f * x0 * (1.0f + 0.044715f * x0 * x0)))"
                                       : "0.5f * x0 * (1.0f + erf(x0 * 0.7071067812f))";
    case Op::NEG: return "-x0";
    case Op::ABS: return "fabs(x0)";
    case Op::SIGN: return "signum(x0)";
    case Op::FLOOR: return "floor(x0)";
    case Op::CEIL: return "ceil(x0)";
    case Op::ROUND: return "rint(x0)";
    case Op::SQUARE: return "x0 * x0";
    case Op::SQRT: return "sqrt(x0)";
    case Op::RSQRT: return "rsqrt(x0)";
    case Op::EXP: return "exp(x0)";
    case Op::LOG: return "log(x0)";
    case Op::SIN: return "sin(x0)";
    case Op::COS: return "cos(x0)";
    default: return nullptr;
  }
  // clang-format on
}

void define_formula(const Layer& layer, const char* expression, Code& code) {
  Text formula;
  formula.add("const float4 t = %s; const float4 result = %s;", expression, expression_of(layer.options.activation));
  code.define("FORMULA", formula);
}

void end_with_epilogue(const Layer& layer, int pitch, Code& code) {
  if (layer.residual) code.operand(1, *layer.residual, Rows::at_pitch(pitch));
  code.output(layer.output(), Rows::at_pitch(pitch));
  define_formula(layer, layer.residual ? "x0 + x1" : "x0", code);
}

bool has_kernel(const Layer& layer) {
  if (layer.is_impure || layer.inputs.empty() || !layer.inputs[0] || layer.outputs.size != 1) return false;
  if (!fits_device(layer.input()) || !fits_device(layer.output())) return false;
  if (layer.is_view) return !layer.input().is_constant();
  const Kernel* const kernel = kernel_of(layer);
  if (!kernel || !expression_of(layer.options.activation) || (layer.residual && !fits_device(*layer.residual))) {
    return false;
  }
  const bool takes_integers =
      kernel == &kTranspose || kernel == &kSlice || kernel == &kPad || kernel == &kResize || kernel == &kLines;
  for (const Tensor* input : layer.inputs) {
    const bool is_integer = input && (input->type == Type::kInt32 || input->type == Type::kInt64);
    if (input && !(is_integer ? takes_integers && input->is_constant() : fits_device(*input))) return false;
  }
  return kernel->takes(layer);
}

bool write_launches(const Layer& layer, Code& code) { return layer.is_view || kernel_of(layer)->write(layer, code); }

bool is_move(const Layer& layer) {
  const Kernel* const kernel = kernel_of(layer);
  return layer.is_view || kernel == &kConcatenation || kernel == &kTranspose || kernel == &kSlice || kernel == &kPad;
}

}  // namespace nnc::rt::gpu
