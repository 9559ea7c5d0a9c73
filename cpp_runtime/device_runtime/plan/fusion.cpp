// A clamp, or a residual sum, moves into the layer that computes its operand, and a border of zeros into the
// convolution that reads it: Circle has no explicit padding.
#include "cpu/selection.h"
#include "operators/checks.h"
#include "plan/program.h"

namespace nnc::rt {
namespace {

Activation as_activation(Op op) {
  return op == Op::RELU           ? Activation::kRelu
         : op == Op::RELU6        ? Activation::kRelu6
         : op == Op::RELU_N1_TO_1 ? Activation::kRelu1
                                  : Activation::kNone;
}

bool has_free_epilogue(const Layer& layer) {
  const bool has_one = is_filter(layer.op()) || layer.op() == Op::ADD || layer.op() == Op::MUL;
  if (!has_one || layer.options.activation != Activation::kNone) return false;
  for (const Tensor* input : layer.inputs) {
    if (input && input->storage == Storage::kVariable) return false;  // It could change before the new position.
  }
  return layer.output().type == Type::kFloat32 && layer.output().users == 1;
}

// Whether `producer`, which computes input k of `user`, now does the work of both.
bool absorb(Layer& producer, const Layer& user, size_t k, bool allows_residuals) {
  if (!has_free_epilogue(producer) || user.outputs.size != 1 || user.output().type != Type::kFloat32) return false;
  if (as_activation(user.op()) != Activation::kNone) {
    producer.options.activation = as_activation(user.op());
  } else if (user.op() == Op::ADD && allows_residuals && !producer.residual && takes_residual(producer) &&
             is_clamp(user.options.activation) && user.input(0).shape == user.input(1).shape &&
             user.input(1 - k).type == Type::kFloat32) {
    producer.residual = user.inputs[1 - k];
    producer.options.activation = user.options.activation;
  } else {
    return false;
  }
  producer.outputs[0] = user.outputs[0];
  return true;
}

// Whether `conv` now pads its input as `pad` did. The shared kernels need every window to meet the image.
bool absorb_padding(const Layer& pad, Layer& conv) {
  if (pad.op() != Op::PAD || (conv.op() != Op::CONV_2D && conv.op() != Op::DEPTHWISE_CONV_2D)) return false;
  const Tensor &x = pad.input(), &padded = pad.output();
  if (pad.optional(2) || padded.users != 1 || x.storage == Storage::kVariable || x.elements() == 0 ||
      x.shape[0] != padded.shape[0] || x.shape[3] != padded.shape[3]) {
    return false;
  }
  const Integers widths(*pad.inputs[1]);
  Options o = conv.options;
  o.pad_top += int(widths[2]), o.pad_bottom += int(widths[3]), o.pad_left += int(widths[4]),
      o.pad_right += int(widths[5]);
  if (larger(o.pad_top, o.pad_bottom) > (o.filter_h - 1) * o.dilation_h ||
      larger(o.pad_left, o.pad_right) > (o.filter_w - 1) * o.dilation_w) {
    return false;
  }
  conv.options = o, conv.inputs[0] = pad.inputs[0];
  return true;
}

}  // namespace

// The fused layer takes the later position, where the residual is sure to be ready.
bool fuse_epilogues(Program& program, Error& error) {
  Heap heap;
  const Span<Layer**> producers = heap.array<Layer**>(program.tensors.size, error);
  if (!producers.data) return false;
  for (Layer*& layer : program.layers) {
    for (size_t k = 0; k < smaller<size_t>(layer->inputs.size, 2); ++k) {
      Layer** const producer = layer->inputs[k] ? producers[layer->input(k).index] : nullptr;
      if (producer && k == 0 && absorb_padding(**producer, *layer)) {
        *producer = nullptr;
        break;
      }
      if (!producer || !absorb(**producer, *layer, k, !program.shared.reference_kernels)) continue;
      layer = *producer, *producer = nullptr;
      break;
    }
    for (const Tensor* output : layer->outputs) producers[output->index] = &layer;
  }
  size_t kept = 0;
  for (Layer* layer : program.layers) {
    if (layer) program.layers[kept++] = layer;
  }
  program.layers.size = kept;
  return true;
}

}  // namespace nnc::rt
