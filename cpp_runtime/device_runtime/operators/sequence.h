// What the recurrent layers share. A state is an input: a variable is updated in place, as in Circle, and any other
// tensor is only read. As in NNAPI, a layer of one step may have the new states as outputs in front of its result.
#pragma once

#include "operators/floats.h"

namespace nnc::rt {

// One direction of a layer over its sequences. An input of rank 2 is a single step.
struct Pass {
  const Tensor* input = nullptr;
  const Tensor* auxiliary = nullptr;  // A second input, with weights of its own.
  Tensor* output = nullptr;
  int first_column = 0;  // In the output.
  int batch = 0, steps = 1;
  bool is_time_major = false, is_backward = false;

  // The row of the inputs and of the output.
  int row(int sequence, int step) const;
  const float* input_row(int row) const { return input->data<float>() + row * input->shape.last(); }
  const float* auxiliary_row(int row) const { return auxiliary->data<float>() + row * auxiliary->shape.last(); }
  float* output_row(int row) const { return output->data<float>() + row * output->shape.last() + first_column; }
};

Pass only_pass(const Layer& layer);
// An auxiliary input without weights is the backward pass's input, as when such layers are stacked side by side.
Pass bidirectional_pass(const Layer& layer, bool is_backward, const Tensor* auxiliary, bool has_auxiliary_weights,
                        int forward_width);

// Gives a float layer float copies of the weights that are stored in 8 bits.
bool widen_weights(Layer& layer, Heap& heap, Error& error);

// The activation, the input and, unless it is null, an auxiliary input.
bool require_sequences(const Layer& layer, int rank, const Tensor* auxiliary, Error& error);
bool require_state(const Tensor* state, int batch, int64_t width, Error& error);
// Two outputs, or one if they are merged.
bool require_directions(const Layer& layer, Error& error);

// Gives an output the input's shape, with rows of this width.
bool set_rows(Layer& layer, size_t k, int64_t width, Error& error);
bool set_directions(Layer& layer, int forward_width, int backward_width, Error& error);

// One sequence's part of a state. `output` may be null.
void load_state(const Tensor& state, int sequence, int width, float* to);
void store_state(const float* from, int sequence, int width, const Tensor& state, const Tensor* output);

// sums += matrix * vector
void add_product(const Tensor& matrix, const float* vector, float* sums);
void activate(Activation activation, float* values, int count);

}  // namespace nnc::rt
