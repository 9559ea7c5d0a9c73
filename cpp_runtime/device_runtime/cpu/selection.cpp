#include "cpu/selection.h"

#include <math.h>

#include "cpu/blocking.h"
#include "cpu/filters.h"
#include "model/report.h"

namespace nnc::rt {
namespace {

// Within these, no index of a kernel overflows, nor the size of its scratch on a 32-bit machine.
constexpr int kLargestWindow = 255;
constexpr int64_t kLargestImage = 1 << 28, kDeepestFilter = 1 << 22;

bool is_pool(Op op) { return op == Op::MAX_POOL_2D || op == Op::AVERAGE_POOL_2D; }

Geometry window_of(const Layer& layer) {
  const Shape &x = layer.input().shape, &y = layer.output().shape;
  const Options& options = layer.options;
  Geometry g = {};
  g.in_channels = g.in_pitch = layer.op() == Op::FULLY_CONNECTED ? layer.input(1).shape.last() : x.last();
  g.out_channels = g.out_pitch = y.last();
  g.operand_pitch[0] = layer.residual ? y.last() : 0;
  g.batch = g.in_h = g.out_h = g.kernel_h = g.kernel_w = g.stride_h = g.stride_w = g.dilation_h = g.dilation_w = 1;
  g.in_w = g.out_w = y.elements() / y.last();
  // A pointwise window does not care where a row ends.
  if (layer.op() == Op::FULLY_CONNECTED) return g;
  const bool keeps_pixels = options.stride_h == 1 && options.stride_w == 1 && x[1] == y[1] && x[2] == y[2];
  if (layer.op() == Op::CONV_2D && options.filter_h == 1 && options.filter_w == 1 && keeps_pixels) return g;
  g.batch = x[0], g.in_h = x[1], g.in_w = x[2], g.out_h = y[1], g.out_w = y[2];
  g.kernel_h = options.filter_h, g.stride_h = options.stride_h, g.pad_top = options.pad_top;
  g.kernel_w = options.filter_w, g.stride_w = options.stride_w, g.pad_left = options.pad_left;
  if (!is_pool(layer.op())) g.dilation_h = options.dilation_h, g.dilation_w = options.dilation_w;
  return g;
}

bool is_modest(const Geometry& g, const Options& options) {
  const int sizes[] = {g.kernel_h, g.kernel_w, g.stride_h, g.stride_w, g.dilation_h, g.dilation_w};
  for (const int size : sizes) {
    if (size > kLargestWindow) return false;
  }
  // Every window meets the image.
  const int span_h = (g.kernel_h - 1) * g.dilation_h, span_w = (g.kernel_w - 1) * g.dilation_w;
  if (larger(g.pad_top, options.pad_bottom) > span_h || larger(g.pad_left, options.pad_right) > span_w) return false;
  // A block may stage the whole image, with its padding.
  const int64_t row = (int64_t(g.in_w) + 2 * span_w + 8 * g.stride_w) * g.in_channels;
  return row < kLargestImage && row * (int64_t(g.in_h) + 2 * span_h) < kLargestImage &&
         int64_t(g.out_w) * g.out_channels < kLargestImage;
}

void set_bounds(Geometry& g, Activation activation, const Tensor& y) {
  const float infinity = __builtin_inff();
  g.low = activation == Activation::kNone ? -infinity : activation == Activation::kRelu1 ? -1 : 0;
  g.high = activation == Activation::kRelu6 ? 6 : activation == Activation::kRelu1 ? 1 : infinity;
  if (y.type == Type::kFloat32) return;
  g.output_zero = y.quantization.zero_point();
  const float lowest = y.type == Type::kInt8 ? -128 : 0;
  const auto on_grid = [&](float bound) {
    return smaller(larger(nearbyintf(bound / y.quantization.scale()) + float(g.output_zero), lowest), lowest + 255);
  };
  g.low = on_grid(g.low), g.high = on_grid(g.high);
}

Kernel pool_kernel(const Layer& layer) {
  if (layer.op() != Op::MAX_POOL_2D) return average_pool_kernel();
  const Type type = layer.input().type;
  return max_pool_kernel(type == Type::kFloat32 ? Element::kFloat
                         : type == Type::kInt8  ? Element::kInt8
                                                : Element::kUint8);
}

bool check_processor(Error& error) {
  char text[256];
  Report report(text, sizeof text);
#define NNC_REQUIRE(feature) require_feature(report, Processor().feature, #feature, NNC_TARGET_NAME);
  NNC_TARGET_FEATURES(NNC_REQUIRE)
  return !report.failed() || error.unsupported("%s", text);
}

struct KernelStep : Step {
  Call call = {};
  Operands operands = {};
  int items = 0, chunks = 0;

  bool run(Workers& workers, Error&) override {
    operands = {layer->input().data(), layer->residual ? layer->residual->data() : call.operand, layer->output().data(),
                call.parameters};
    const auto work = [](const void* self, void* scratch, int begin, int end) {
      const KernelStep& step = *static_cast<const KernelStep*>(self);
      step.call.kernel.run(step.call.geometry, step.operands, scratch, begin, end);
    };
    workers.share(work, this, items, chunks);
    return true;
  }
};

}  // namespace

bool has_shared_kernel(const Layer& layer) {
  if (!is_filter(layer.op()) && !is_pool(layer.op())) return false;
  const Tensor &x = layer.input(), &y = layer.output();
  if (x.type != y.type || x.elements() == 0 || !is_clamp(layer.options.activation)) return false;
  if (x.type != Type::kFloat32) {
    const bool is_byte = x.type == Type::kInt8 || x.type == Type::kUint8;
    if (!is_byte || x.quantization.scales.size != 1 || y.quantization.scales.size != 1) return false;
    if (layer.op() == Op::AVERAGE_POOL_2D || (is_pool(layer.op()) && !(x.quantization == y.quantization))) return false;
  }
  if (!is_modest(window_of(layer), layer.options)) return false;
  return is_pool(layer.op()) || (layer.input(1).elements() / y.shape.last() < kDeepestFilter && is_packable(layer));
}

bool takes_residual(const Layer& layer) {
  return is_filter(layer.op()) && layer.output().type == Type::kFloat32 && has_shared_kernel(layer) &&
         !is_depthwise(layer);
}

Step* shared_kernel_step(const Layer& layer, Heap& heap, Error& error) {
  KernelStep* const step = heap.make<KernelStep>(error);
  if (!step || !check_processor(error)) return nullptr;
  Geometry& g = step->call.geometry = window_of(layer);
  set_bounds(g, layer.options.activation, layer.output());
  if (is_pool(layer.op())) {
    step->call.kernel = pool_kernel(layer);
  } else if (!plan_filter(layer, step->call, heap, error)) {
    return nullptr;
  }
  // A depthwise layer or a pool is bound by its loads.
  const double per_tap =
      is_pool(layer.op()) || is_depthwise(layer) ? 1 : double(g.in_channels / g.groups) / kMultiplyAdds;
  const double cycles = per_tap * g.kernel_h * g.kernel_w * layer.output().elements() / NNC_LANES;
  step->chunks = int(smaller<double>(cycles / kCyclesPerChunk, kMostChunks));
  step->items = step->call.kernel.items(g);
  step->scratch_bytes = step->call.kernel.scratch_bytes(g);
  return step;
}

}  // namespace nnc::rt
