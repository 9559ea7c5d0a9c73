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

  int32_t axis = 0;
  bool keep_dims = false;

  // IF: then and else. WHILE: the condition and the body. CALL_ONCE: the one.
  int32_t subgraphs[2] = {};
  const char* container = "";
  const char* shared_name = "";
};

}  // namespace nnc::rt
