// Convolutions and dense layers. On 8 bits they sum exact integers, in doubles, and round once.
#include "operators/families.h"
#include "operators/products.h"
#include "operators/window.h"

namespace nnc::rt {
namespace {

struct Filter {
  const Tensor &x, &weights, *bias, &y;
  int channel_axis;  // Of the weights.

  explicit Filter(const Layer& layer)
      : x(layer.input(layer.op() == Op::TRANSPOSE_CONV ? 2 : 0)),
        weights(layer.input(1)),
        bias(layer.optional(layer.op() == Op::TRANSPOSE_CONV ? 3 : 2)),
        y(layer.output()),
        channel_axis(layer.op() == Op::DEPTHWISE_CONV_2D ? 3 : 0) {}

  int channels() const { return weights.shape[channel_axis]; }
  bool has_integer_bias() const { return bias && !is_float(bias->type); }
  bool is_integer() const {
    return is_quantized_byte(x) && is_quantized_byte(weights) && has_scale(y) && (!bias || has_integer_bias());
  }
  int taps() const { return weights.shape.product(1, weights.shape.rank - 1); }
  bool sums_doubles() const { return is_integer() || y.type == Type::kFloat64 || is_long_sum(taps()); }
};

// Before TFLite had int8, it labelled the signed weights of a float layer uint8.
void relabel_early_weights(Layer& layer, const Filter& filter) {
  Tensor& weights = *layer.inputs[1];
  if (weights.type == Type::kUint8 && weights.is_constant() && has_scale(weights) && is_float(filter.x.type) &&
      weights.quantization.scales.size == 1 && weights.quantization.zero_point() == 0) {
    weights.type = Type::kInt8;
  }
}

bool check_filter(Layer& layer, int rank, Error& error) {
  const Filter f(layer);
  if (!require_kind(f.x, kReals, error) || !require_kind(f.y, kReals, error) || !require_rank(f.weights, rank, error) ||
      !require_clamp(layer, error) || (rank == 4 && !require_rank(f.x, 4, error))) {
    return false;
  }
  if (kind_of(f.weights) != kReals) return require_kind(f.weights, kReals, error);
  if (f.weights.elements() == 0) return error.invalid("its weights '%s' are empty", f.weights.name);
  if (has_scale(f.weights) && f.weights.quantization.scales.size > 1 && f.weights.quantization.axis != f.channel_axis) {
    return error.unsupported("the scales of its weights '%s' must follow the output channels", f.weights.name);
  }
  if (f.bias && f.bias->elements() != f.channels()) {
    return error.invalid("its bias '%s' must have %d element(s)", f.bias->name, f.channels());
  }
  if (f.has_integer_bias() &&
      !((f.bias->type == Type::kInt32 || f.bias->type == Type::kInt64) && has_scale(f.x) && has_scale(f.weights))) {
    return error.invalid("its bias '%s' cannot be %s", f.bias->name, name_of(f.bias->type));
  }
  relabel_early_weights(layer, f);
  if (rank == 4) layer.options.filter_h = f.weights.shape[1], layer.options.filter_w = f.weights.shape[2];
  const size_t size = f.sums_doubles() ? sizeof(double) : sizeof(float);
  layer.scratch_bytes = size * (room_for(f.x, size) + room_for(f.weights, size) + 4 * uint64_t(f.channels()));
  return true;
}

bool misfit(const Filter& f, Error& error) {
  return error.invalid("its weights %s do not fit its input %s", f.weights.shape.text().chars, f.x.shape.text().chars);
}

bool infer_conv(Layer& layer, Heap&, Error& error) {
  if (!check_filter(layer, 4, error)) return false;
  const Filter f(layer);
  const int depth = f.channel_axis ? 1 : f.weights.shape[3], groups = f.x.shape[3] / depth;
  if (groups == 0 || f.x.shape[3] % depth || f.channels() % groups || (f.channel_axis && f.weights.shape[0] != 1)) {
    return misfit(f, error);
  }
  return slide_window(layer.options, f.x.shape, f.channels(), layer.output().shape, error);
}

// It is the gradient of a convolution of its result, and has that one's padding.
bool shape_transposed(Layer& layer, Error& error) {
  const Filter f(layer);
  Options& o = layer.options;
  if (f.x.shape[3] != f.weights.shape[3]) return misfit(f, error);
  if (o.dilation_h != 1 || o.dilation_w != 1) return error.unsupported("it cannot be dilated");
  int64_t height = int64_t(f.x.shape[1] - 1) * o.stride_h + o.filter_h - o.pad_top - o.pad_bottom;
  int64_t width = int64_t(f.x.shape[2] - 1) * o.stride_w + o.filter_w - o.pad_left - o.pad_right;
  if (o.padding != Padding::kExplicit) {
    const Integers wanted(layer.input(0));
    if (!wanted.require_constant("output shape", error, 4)) return false;
    if (wanted[3] != f.channels()) return error.invalid("its output shape must have %d channel(s)", f.channels());
    height = wanted[1], width = wanted[2];
  }
  Shape &shape = layer.output().shape, forward;
  if (!Extents().add(f.x.shape[0]).add(height).add(width).add(f.channels()).assign(shape, error) ||
      !slide_window(o, shape, f.x.shape[3], forward, error)) {
    return false;
  }
  // The stated size stays when an input is resized, and would crop the result or fill it up.
  return forward == f.x.shape ||
         error.invalid("its output shape %s does not fit its input %s", shape.text().chars, f.x.shape.text().chars);
}

bool infer_transposed(Layer& layer, Heap&, Error& error) {
  return check_filter(layer, 4, error) && shape_transposed(layer, error);
}

bool infer_dense(Layer& layer, Heap&, Error& error) {
  if (!check_filter(layer, 2, error)) return false;
  const Filter f(layer);
  const Shape& in = f.x.shape;
  const int depth = f.weights.shape[1];
  if (layer.options.keep_dims ? in.rank == 0 || in.last() != depth : in.elements() % depth != 0)
    return misfit(f, error);
  Extents extents;
  layer.options.keep_dims ? extents.add(in, 0, in.rank - 1) : extents.add(in.elements() / depth);
  return extents.add(f.channels()).assign(layer.output().shape, error);
}

// Adds what one pixel of the input gives one of the result. `tap` counts the filter's positions.
template <class T>
void add_tap(const Filter& f, const T* pixel, const T* weights, int tap, T* sums) {
  const int inputs = f.x.shape[3], outputs = f.channels();
  if (f.channel_axis) {
    const T* const factors = weights + tap * outputs;
    if (inputs == outputs) return for_each(outputs, [=](int c) { sums[c] += pixel[c] * factors[c]; });
    for (int c = 0; c < outputs; ++c) sums[c] += pixel[c / (outputs / inputs)] * factors[c];
    return;
  }
  const int depth = f.weights.shape[3], groups = inputs / depth, each = outputs / groups;
  const int stride = f.weights.shape[1] * f.weights.shape[2] * depth;
  for (int g = 0; g < groups; ++g) {
    add_products(sums + g * each, pixel + g * depth, weights + g * each * stride + tap * depth, stride, each, depth);
  }
}

template <class T>
void add_window(const Layer& layer, const Filter& f, const T* x, const T* weights, int pixel, T* sums) {
  const Options& o = layer.options;
  const Shape &in = f.x.shape, &out = f.y.shape;
  const bool is_transposed = layer.op() == Op::TRANSPOSE_CONV || layer.op() == Op::CUSTOM;
  // The input's coordinate that a tap reads, or a negative number.
  const auto source = [=](int place, int tap, int stride, int dilation, int before, int extent) {
    int found = is_transposed ? place + before - tap : place * stride - before + tap * dilation;
    if (is_transposed) found = found % stride ? -1 : found / stride;
    return found < extent ? found : -1;
  };
  const int image = pixel / out[2] / out[1], top = pixel / out[2] % out[1], left = pixel % out[2];
  for (int i = 0; i < o.filter_h; ++i) {
    const int row = source(top, i, o.stride_h, o.dilation_h, o.pad_top, in[1]);
    for (int j = 0; j < o.filter_w && row >= 0; ++j) {
      const int column = source(left, j, o.stride_w, o.dilation_w, o.pad_left, in[2]);
      if (column >= 0)
        add_tap(f, x + ((image * in[1] + row) * in[2] + column) * in[3], weights, i * o.filter_w + j, sums);
    }
  }
}

template <class T>
void apply_filter(const Layer& layer, const Filter& f, T* scratch) {
  const size_t channels = f.channels();
  const bool is_integer = f.is_integer();
  T *const bias = scratch, *const sums = bias + channels, *const room = scratch + 4 * channels;
  float *const multipliers = reinterpret_cast<float*>(sums + channels), *const steps = multipliers + channels;
  const T* const x = read_all(f.x, room, is_integer);
  const T* const weights = read_all(f.weights, room + room_for(f.x, sizeof(T)), is_integer);

  memset(bias, 0, channels * sizeof(T));
  if (f.bias) Numbers::stored(*f.bias).load(0, f.channels(), bias);
  for (int c = 0; c < f.channels() && (is_integer || f.has_integer_bias()); ++c) {
    const float step = f.x.quantization.scale() * f.weights.quantization.scale(c);
    is_integer ? void(multipliers[c] = step / f.y.quantization.scale()) : void(bias[c] *= step);
  }

  const Results results(layer);
  for (int pixel = 0, count = f.channels(), pixels = f.y.elements() / count; pixel < pixels; ++pixel) {
    memcpy(sums, bias, channels * sizeof(T));
    if (const int depth = f.weights.shape[1]; layer.op() == Op::FULLY_CONNECTED) {
      add_products(sums, x + pixel * depth, weights, depth, count, depth);
    } else {
      add_window(layer, f, x, weights, pixel, sums);
    }
    for (int c = 0; c < count && is_integer; ++c) steps[c] = float(sums[c]) * multipliers[c];
    is_integer ? results.write_steps(pixel * count, count, steps) : results.write(pixel * count, count, sums);
  }
}

bool run_filter(const Layer& layer, void* scratch, Error&) {
  const Filter f(layer);
  f.sums_doubles() ? apply_filter(layer, f, static_cast<double*>(scratch))
                   : apply_filter(layer, f, static_cast<float*>(scratch));
  return true;
}

// MediaPipe's transposed convolution crops by as much as a forward one would pad its input. Its options are a C struct.
bool infer_mediapipe_transposed(Layer& layer, Heap&, Error& error) {
  enum { kSame = 1, kValid = 2 };
  struct {
    int32_t padding, stride_w, stride_h;
  } given;
  if (layer.node->custom_options.size < sizeof given) return error.invalid("its options are cut short");
  memcpy(&given, layer.node->custom_options.data, sizeof given);
  if (given.padding != kSame && given.padding != kValid) return error.invalid("there is no padding %d", given.padding);
  Options& o = layer.options;
  o.padding = Padding::kSame, o.stride_h = given.stride_h, o.stride_w = given.stride_w;
  Shape forward;
  if (!check_filter(layer, 4, error) || !slide_window(o, layer.input().shape, 1, forward, error)) return false;
  if (given.padding == kValid) o.pad_top = o.pad_bottom = o.pad_left = o.pad_right = 0;
  return shape_transposed(layer, error);
}

constexpr Operator kOperators[] = {
    {Op::CONV_2D, 2, 3, 1, infer_conv, run_filter},
    {Op::DEPTHWISE_CONV_2D, 2, 3, 1, infer_conv, run_filter},
    {Op::FULLY_CONNECTED, 2, 3, 1, infer_dense, run_filter},
    {Op::TRANSPOSE_CONV, 3, 4, 1, infer_transposed, run_filter},
};

}  // namespace

const Family kConvolution = kOperators;
const Operator kMediaPipeTransposedConv = {Op::CUSTOM, 3, 3, 1, infer_mediapipe_transposed, run_filter};

}  // namespace nnc::rt
