#include "cpu/filters.h"

#include "cpu/blocking.h"
#include "kernels/sum_limits.h"
#include "simd/common.h"

namespace nnc::rt {
namespace {

Filters filters_of(const Layer& layer) {
  const Tensor &weights = layer.input(1), *bias = layer.optional(2);
  const int taps = weights.shape.product(1, weights.shape.rank - 1), last = weights.shape.last();
  Filters filters = {1,
                     weights.shape[0],
                     taps,
                     last,
                     ptrdiff_t(taps) * last,
                     last,
                     weights.data(),
                     bias ? bias->data() : nullptr,
                     weights.quantization.zero_points,
                     weights.type == Type::kUint8};
  if (layer.op() == Op::DEPTHWISE_CONV_2D) filters.outputs = last, filters.inputs = 1, filters.output_step = 1;
  if (layer.op() != Op::FULLY_CONNECTED) filters.groups = layer.input().shape.last() / filters.inputs;
  return filters;
}

bool is_byte(const Tensor& tensor) {
  return (tensor.type == Type::kInt8 || tensor.type == Type::kUint8) && tensor.is_quantized();
}

bool plan_floats(const Filters& filters, bool depthwise, Call& call, Heap& heap, Error& error) {
  if (depthwise) {
    call.kernel = depthwise_kernel(Element::kFloat, call.geometry);
    return (call.parameters = pack_floats(filters, {NNC_LANES, 1}, heap, error).data);
  }
  Span<const TiledKernel> kernels = is_one_product(call.geometry) ? kFloatProducts : kFloatConvs;
  if (is_deep_layer(filters.taps * filters.inputs)) kernels = kDeepFloatConvs;
  const TiledKernel& tile = block_convolution(call.geometry, kernels, 1);
  call.kernel = tile.kernel;
  // Without a residual the kernel adds this row, which changes not even the sign of a zero.
  const Span<float> nothing = heap.array<float>(filters.outputs, error);
  for (float& zero : nothing) zero = -0.0f;
  return (call.operand = nothing.data) &&
         (call.parameters = pack_floats(filters, {NNC_LANES, tile.vectors}, heap, error).data);
}

// Quads of bytes where the processor has such a product and the weights fit it, and otherwise pairs.
bool plan_integer_conv(const Filters& filters, const Tensor& x, Call& call, Heap& heap, Error& error) {
  Geometry& g = call.geometry;
  const Extremes weights(filters);
  Product product = {2, NNC_PAIR_TAKES_HALVES, 0};
  Span<const TiledKernel> kernels = x.type == Type::kInt8 ? kInt8Convs : kUint8Convs;
#ifdef NNC_QUAD_PRODUCT
  if (x.type == Type::kInt8 && weights.low >= NNC_QUAD_LOWEST_WEIGHT && weights.high <= 127) {
    product = {4, NNC_QUAD_TAKES_HALVES, kLowest<NNC_QUAD_FACTOR>}, kernels = kQuadConvs;
  }
#endif
  const int lowest_input = x.type == Type::kInt8 ? kLowest<int8_t> : 0;
  const IntegerLayout layout(product, runs_of(g), weights, x.quantization.zero_point(), lowest_input, reads_padding(g));
  g.input_zero = layout.input_zero, g.weight_zero = layout.weight_zero;
  const TiledKernel& tile = block_convolution(g, kernels, product.step_depth);
  call.kernel = tile.kernel;
  return (call.parameters = pack_integers(filters, {NNC_LANES, tile.vectors}, layout, heap, error).data);
}

bool plan_integers(const Layer& layer, const Filters& filters, bool depthwise, Call& call, Heap& heap, Error& error) {
  const Tensor& x = layer.input();
  const Span<float> multipliers = heap.array<float>(filters.outputs, error);
  for (int output = 0; output < int(multipliers.size); ++output) {
    const double step = x.quantization.scale() * layer.input(1).quantization.scale(output);
    multipliers[output] = float(smaller<double>(step / layer.output().quantization.scale(), __FLT_MAX__));
  }
  if (!(call.operand = multipliers.data)) return false;
  if (!depthwise) return plan_integer_conv(filters, x, call, heap, error);
  call.geometry.input_zero = x.quantization.zero_point();
  call.kernel = depthwise_kernel(x.type == Type::kInt8 ? Element::kInt8 : Element::kUint8, call.geometry);
  return (call.parameters = pack_integer_depthwise(filters, NNC_LANES, NNC_PAIR_TAKES_HALVES, heap, error).data);
}

}  // namespace

bool is_packable(const Layer& layer) {
  const Tensor &x = layer.input(), &weights = layer.input(1), *bias = layer.optional(2);
  if (!weights.is_constant() || weights.elements() == 0 || (bias && !bias->is_constant())) return false;
  if (x.type == Type::kFloat32) return weights.type == x.type && (!bias || bias->type == x.type);
  if (!is_byte(x) || !is_byte(weights) || (bias && bias->type != Type::kInt32)) return false;
  const int outputs_axis = layer.op() == Op::DEPTHWISE_CONV_2D ? 3 : 0;
  if (weights.quantization.scales.size > 1 && weights.quantization.axis != outputs_axis) return false;
  const Extremes extremes(filters_of(layer));
  return extremes.high - extremes.low <= 255 && extremes.largest_sum <= INT32_MAX;
}

bool is_depthwise(const Layer& layer) {
  const Filters filters = filters_of(layer);
  return filters.groups > 1 && filters.groups == filters.outputs && filters.inputs == 1;
}

bool plan_filter(const Layer& layer, Call& call, Heap& heap, Error& error) {
  Filters filters = filters_of(layer);
  const bool depthwise = is_depthwise(layer);
  call.geometry.groups = filters.groups;
  if (depthwise) filters.groups = 1;
  if (layer.input().type == Type::kFloat32) return plan_floats(filters, depthwise, call, heap, error);
  return plan_integers(layer, filters, depthwise, call, heap, error);
}

}  // namespace nnc::rt
