// Operators that give each element another type or another scale, or hold it within bounds.
#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

bool infer_cast(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  Tensor& y = layer.output();
  y.shape = x.shape, layer.is_view = x.type == y.type && x.type != Type::kBool;
  return (kind_of(x) && kind_of(y)) || error.invalid("the handle of a variable cannot be cast");
}

bool run_cast(const Layer& layer, void*, Error&) {
  Results(Numbers::stored(layer.output())).convert(0, layer.output().elements(), Numbers::stored(layer.input()), 0);
  return true;
}

bool infer_clamp(Layer& layer, Heap&, Error& error) {
  layer.output().shape = layer.input().shape;
  return require_kind(layer.input(), kNumbers, error) && require_like(layer.output(), layer.input(), error);
}

bool run_clamp(const Layer& layer, void*, Error&) {
  const Op op = layer.op();
  const Activation activation = op == Op::RELU    ? Activation::kRelu
                                : op == Op::RELU6 ? Activation::kRelu6
                                                  : Activation::kRelu1;
  const Results results(Numbers(layer.output()), op == Op::RELU_0_TO_1 ? Bounds{0, 1} : bounds_of(activation));
  results.convert(0, layer.output().elements(), Numbers(layer.input()), 0);
  return true;
}

// Here even an int32 has its scale.
bool is_on_grid(const Tensor& x) { return has_scale(x) || (x.type == Type::kInt32 && x.is_quantized()); }
bool has_channels(const Tensor& x) { return is_on_grid(x) && x.quantization.scales.size > 1; }

bool infer_quantize(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  Tensor& y = layer.output();
  y.shape = x.shape;
  if (has_channels(x) && has_channels(y) && x.quantization.axis != y.quantization.axis) {
    return error.unsupported("the scales of its input and of its result follow different axes");
  }
  return (is_on_grid(x) || require_kind(x, kReals, error)) && (is_on_grid(y) || require_kind(y, kReals, error));
}

Numbers channel_of(const Tensor& x, int channel) {
  const Numbers stored = Numbers::stored(x);
  return is_on_grid(x) ? stored.on_grid(x.quantization.scale(channel), x.quantization.zero_point(channel)) : stored;
}

bool run_quantize(const Layer& layer, void*, Error&) {
  const Tensor &x = layer.input(), &y = layer.output();
  if (has_scale(x) && y.type == Type::kFloat32) return read_all(x, y.data<float>());
  const Tensor& varying = has_channels(x) ? x : y;
  const int axis = varying.quantization.axis, total = x.elements();
  const int channels = has_channels(varying) ? x.shape[axis] : 1, run = channels > 1 ? stride_of(x.shape, axis) : total;
  for (int first = 0, c = 0; first < total; first += run, c = (c + 1) % channels) {
    Results(channel_of(y, c)).convert(first, run, channel_of(x, c), first);
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::CAST, 1, 1, 1, infer_cast, run_cast},
    {Op::DEQUANTIZE, 1, 1, 1, infer_quantize, run_quantize},
    {Op::QUANTIZE, 1, 1, 1, infer_quantize, run_quantize},
    {Op::RELU, 1, 1, 1, infer_clamp, run_clamp},
    {Op::RELU6, 1, 1, 1, infer_clamp, run_clamp},
    {Op::RELU_0_TO_1, 1, 1, 1, infer_clamp, run_clamp},
    {Op::RELU_N1_TO_1, 1, 1, 1, infer_clamp, run_clamp},
};

}  // namespace

const Family kConversion = kOperators;

}  // namespace nnc::rt
