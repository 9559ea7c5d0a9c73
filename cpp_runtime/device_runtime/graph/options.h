// The options of every operator, in one struct. The names and the meanings are those of Circle's tables.
#pragma once

#include "base/span.h"

namespace nnc::rt {

enum class Activation : int32_t { kNone, kRelu, kRelu1, kRelu6, kTanh, kSignBit, kSigmoid };
enum class Padding : int32_t { kSame, kValid, kExplicit };

struct Options {
  Activation activation = Activation::kNone;

  // Windows. Inferring a layer makes its padding explicit, and fills in the filter's size.
  Padding padding = Padding::kSame;
  int32_t pad_top = 0, pad_bottom = 0, pad_left = 0, pad_right = 0;
  int32_t stride_h = 1, stride_w = 1, dilation_h = 1, dilation_w = 1, filter_h = 1, filter_w = 1;

  int32_t axis = -1;       // Circle's softmax and normalizations have none, and so get the last.
  int32_t batch_dims = 0;  // GATHER's, and REVERSE_SEQUENCE's batch axis.
  bool keep_dims = false;  // Also FULLY_CONNECTED's keep_num_dims.
  int32_t block_size = 1;
  int32_t mode = 0;          // MIRROR_PAD's mode, LSH_PROJECTION's type, LSTM's kernel type.
  Span<const int32_t> dims;  // SQUEEZE's axes, or the shape of a RESHAPE that has no second operand.

  float alpha = 0, beta = 1, bias = 0, epsilon = 0;
  int32_t radius = 0;
  bool approximate = false;
  bool align_corners = false, half_pixel_centers = false;
  bool adjoint_lhs = false, adjoint_rhs = false;
  bool exclusive = false, reverse = false;

  int32_t begin_mask = 0, end_mask = 0, ellipsis_mask = 0, new_axis_mask = 0, shrink_axis_mask = 0;
  bool offset = false;

  // Recurrent layers.
  float cell_clip = 0, proj_clip = 0;
  int32_t rank = 0;
  bool time_major = false, merge_outputs = false;

  // IF: then and else. WHILE: the condition and the body. CALL_ONCE: the one.
  int32_t subgraphs[2] = {};
  const char* container = "";
  const char* shared_name = "";
};

}  // namespace nnc::rt
