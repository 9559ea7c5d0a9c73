// The functions that translate operations. The table in operations.cpp gives each the forms that it expects.
#pragma once

#include "nnapi/translation.h"

namespace nnc::rt::nnapi::rules {

// Reads a FuseCode into the options.
void read_activation(Translation& t, size_t k);

// rules.cpp
void direct(Translation& t);     // Every input goes to the core's operator as it is.
void pointwise(Translation& t);  // The same, in either layout, and with an activation if a scalar follows.
void cast(Translation& t);
void concatenation(Translation& t);
void gather(Translation& t);
void split(Translation& t);
void transpose(Translation& t);
void squeeze(Translation& t);
void strided_slice(Translation& t);
void pad_v2(Translation& t);
void reduction(Translation& t);
void arg_extreme(Translation& t);
void softmax(Translation& t);
void l2_normalization(Translation& t);
void local_response_normalization(Translation& t);
void lsh_projection(Translation& t);
void lstm(Translation& t);
void rnn(Translation& t);
void svdf(Translation& t);

// image_rules.cpp
void convolution(Translation& t);
void depthwise_convolution(Translation& t);
void grouped_convolution(Translation& t);
void transposed_convolution(Translation& t);
void fully_connected(Translation& t);
void pool(Translation& t);
void resize(Translation& t);
void depth_blocks(Translation& t);
void batch_blocks(Translation& t);
void instance_normalization(Translation& t);
void boxes(Translation& t);
void regions(Translation& t);
void boxes_from_images(Translation& t);

}  // namespace nnc::rt::nnapi::rules
