// The operations with weights, and those that take a layout flag.
#include <math.h>

#include "nnapi/rules.h"

namespace nnc::rt::nnapi::rules {
namespace {

constexpr int kExplicitForm = 0;

// Reads the padding and the strides, and gives the position after them.
size_t read_window(Translation& t, size_t k) {
  Options& options = t.options;
  if (t.operation().form == kExplicitForm) {
    options.padding = Padding::kExplicit;
    options.pad_left = t.integer(k++), options.pad_right = t.integer(k++);
    options.pad_top = t.integer(k++), options.pad_bottom = t.integer(k++);
  } else {
    const int32_t code = t.integer(k++);
    if (code != ANEURALNETWORKS_PADDING_SAME && code != ANEURALNETWORKS_PADDING_VALID) {
      t.error.invalid("%d is not a PaddingCode", code);
    }
    options.padding = code == ANEURALNETWORKS_PADDING_SAME ? Padding::kSame : Padding::kValid;
  }
  options.stride_w = t.integer(k++), options.stride_h = t.integer(k++);
  return k;
}

// The activation, and as much of the layout and the dilation as follows it.
void read_ending(Translation& t, size_t k) {
  read_activation(t, k);
  t.is_nchw = t.flag(k + 1);
  t.options.dilation_w = t.integer(k + 2, 1), t.options.dilation_h = t.integer(k + 3, 1);
}

// An output extent from its scale.
int32_t scaled(Translation& t, size_t k, int axis) {
  const float extent = floorf(float(t.image_dimension(0, axis)) * t.real(k));
  if (extent >= 1 && extent < 0x1p31f) return int32_t(extent);
  return t.error.invalid("the scale %g gives no possible size", t.real(k));
}

// The core's operator has the same operands but for the layout, which comes last.
Span<const int32_t> without_layout(Translation& t, size_t images) {
  t.is_in_float = true, t.is_nchw = t.flag(t.count() - 1);
  Span<const int32_t> inputs = t.tensors(images, true);
  inputs.size = smaller(inputs.size, t.count() - 1);
  return inputs;
}

}  // namespace

void convolution(Translation& t) {
  read_ending(t, read_window(t, 3));
  const int32_t channels = t.image_dimension(0, 3), depth = t.dimension(1, 3);
  if (channels != depth) t.error.invalid("its input has %d channels, and its filter %d", channels, depth);
  t.emit(t.tensors(1));
}

void depthwise_convolution(Translation& t) {
  const size_t k = read_window(t, 3);
  read_ending(t, k + 1);
  const int32_t channels = t.image_dimension(0, 3), multiplier = t.integer(k), depth = t.dimension(1, 3);
  if (int64_t(channels) * multiplier != depth) {
    t.error.invalid("%d channels times the multiplier %d are not the filter's %d", channels, multiplier, depth);
  }
  t.emit(t.tensors(1));
}

void grouped_convolution(Translation& t) {
  const size_t k = read_window(t, 3);
  read_ending(t, k + 1);
  const int32_t channels = t.image_dimension(0, 3), groups = t.integer(k), depth = t.dimension(1, 3);
  if (int64_t(groups) * depth != channels) {
    t.error.invalid("%d groups of %d channels are not the input's %d", groups, depth, channels);
  }
  t.emit(t.tensors(1));
}

void transposed_convolution(Translation& t) {
  const bool has_shape = t.operation().form != kExplicitForm;
  read_ending(t, read_window(t, has_shape ? 4 : 3));
  int32_t shape = has_shape ? t.tensor(3) : t.builder.vector({{0}});
  if (has_shape && t.is_nchw) {
    const Span<const int32_t> given = t.integers(3);
    if (given.size == 4) shape = t.builder.vector({{given[0], given[2], given[3], given[1]}});
  }
  t.emit({{shape, t.tensor(1), t.image(0), t.tensor(2)}});
}

void fully_connected(Translation& t) {
  read_activation(t, 3);
  t.emit(t.tensors(1));
}

void pool(Translation& t) {
  const size_t k = read_window(t, 1);
  t.options.filter_w = t.integer(k), t.options.filter_h = t.integer(k + 1);
  read_ending(t, k + 2);
  t.emit(t.tensors(1));
}

void resize(Translation& t) {
  t.is_nchw = t.flag(3);
  const bool has_size = t.type(1).code == ANEURALNETWORKS_INT32;
  const int32_t width = has_size ? t.integer(1) : scaled(t, 1, 2), height = has_size ? t.integer(2) : scaled(t, 2, 1);
  t.emit({{t.image(0), t.builder.vector({{height, width}})}});
}

void depth_blocks(Translation& t) {
  t.options.block_size = t.integer(1), t.is_nchw = t.flag(2);
  t.emit(t.tensors(1));
}

void batch_blocks(Translation& t) {
  const size_t last = t.count() - 1;
  t.is_nchw = t.type(last).code == ANEURALNETWORKS_BOOL && t.flag(last);
  t.emit(t.tensors(1));
}

void instance_normalization(Translation& t) {
  t.error.unsupported(
      "its definition divides by the variance, but the vectors of NNAPI 1.2 by the mean square; "
      "build the one you mean from MEAN, SUB, MUL, ADD and RSQRT");
}

void boxes(Translation& t) {
  t.is_in_float = true;
  direct(t);
}

void regions(Translation& t) { t.emit(without_layout(t, 1)); }

void boxes_from_images(Translation& t) {
  const Span<const int32_t> inputs = without_layout(t, t.operation().signature->op == Op::GENERATE_PROPOSALS ? 2 : 1);
  t.is_nchw = false;
  t.emit(inputs);
}

}  // namespace nnc::rt::nnapi::rules
