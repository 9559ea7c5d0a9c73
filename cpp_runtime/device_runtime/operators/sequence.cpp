#include "operators/sequence.h"

#include <math.h>

#include "operators/products.h"

namespace nnc::rt {

int Pass::row(int sequence, int step) const {
  const int time = is_backward ? steps - 1 - step : step;
  return is_time_major ? time * batch + sequence : sequence * steps + time;
}

Pass only_pass(const Layer& layer) {
  Pass pass;
  pass.input = &layer.input(), pass.output = &layer.output(layer.outputs.size - 1);
  const Shape& shape = pass.input->shape;
  pass.is_time_major = shape.rank == 3 && layer.options.time_major;
  pass.batch = shape[pass.is_time_major ? 1 : 0];
  if (shape.rank == 3) pass.steps = shape[pass.is_time_major ? 0 : 1];
  return pass;
}

Pass bidirectional_pass(const Layer& layer, bool is_backward, const Tensor* auxiliary, bool has_auxiliary_weights,
                        int forward_width) {
  Pass pass = only_pass(layer);
  pass.is_backward = is_backward;
  if (has_auxiliary_weights) pass.auxiliary = auxiliary;
  if (is_backward && auxiliary && !has_auxiliary_weights) pass.input = auxiliary;
  if (!is_backward) pass.output = &layer.output(0);
  if (is_backward && layer.options.merge_outputs) pass.first_column = forward_width;
  return pass;
}

bool widen_weights(Layer& layer, Heap& heap, Error& error) {
  if (layer.input().type != Type::kFloat32) return true;
  for (Tensor*& input : layer.inputs) {
    if (!input || !input->is_constant() || input->type != Type::kInt8 || !input->is_quantized()) continue;
    const Span<float> values = heap.array<float>(size_t(input->elements()), error);
    Tensor* const wide = heap.make<Tensor>(error, *input);
    if (!values.data || !wide) return false;
    read_all(*input, values.data);
    wide->type = Type::kFloat32, wide->quantization = {}, wide->memory = values.data;
    wide->contents = {wide->data<const uint8_t>(), size_t(wide->bytes())};
    input = wide;
  }
  return true;
}

bool require_sequences(const Layer& layer, int rank, const Tensor* auxiliary, Error& error) {
  const Activation activation = layer.options.activation;
  if (activation < Activation::kNone || activation > Activation::kSigmoid || activation == Activation::kSignBit) {
    return error.unsupported("it cannot have the activation %d", int(activation));
  }
  if (!require_floats(layer.input(), rank, "the input", error)) return false;
  Shape shape = layer.input().shape;
  if (auxiliary) shape[rank - 1] = auxiliary->shape.last();
  return !auxiliary || require_floats(auxiliary, shape, "the auxiliary input", error);
}

bool require_state(const Tensor* state, int batch, int64_t width, Error& error) {
  Shape shape;
  return Extents().add(batch).add(width).assign(shape, error) && require_floats(state, shape, "the state", error);
}

bool require_directions(const Layer& layer, Error& error) {
  const size_t count = layer.options.merge_outputs ? 1 : 2;
  return layer.outputs.size == count || error.invalid("it has %zu outputs, not %zu", layer.outputs.size, count);
}

bool set_rows(Layer& layer, size_t k, int64_t width, Error& error) {
  const Shape& input = layer.input().shape;
  Shape shape;
  return Extents().add(input, 0, input.rank - 1).add(width).assign(shape, error) &&
         set_output(layer, k, Type::kFloat32, shape, error);
}

bool set_directions(Layer& layer, int forward_width, int backward_width, Error& error) {
  if (layer.options.merge_outputs) return set_rows(layer, 0, int64_t(forward_width) + backward_width, error);
  return set_rows(layer, 0, forward_width, error) && set_rows(layer, 1, backward_width, error);
}

void load_state(const Tensor& state, int sequence, int width, float* to) {
  for (int k = 0; k < width; ++k) to[k] = state.data<float>()[sequence * width + k];
}

void store_state(const float* from, int sequence, int width, const Tensor& state, const Tensor* output) {
  const Tensor* const places[] = {state.storage == Storage::kVariable ? &state : nullptr, output};
  for (const Tensor* place : places) {
    for (int k = 0; place && k < width; ++k) place->data<float>()[sequence * width + k] = from[k];
  }
}

void add_product(const Tensor& matrix, const float* vector, float* sums) {
  add_products(sums, vector, matrix.data<float>(), matrix.shape[1], matrix.shape[0], matrix.shape[1]);
}

void activate(Activation activation, float* values, int count) {
  const Bounds bounds = bounds_of(activation);
  for (float& x : Span<float>(values, size_t(count))) {
    x = activation == Activation::kTanh      ? tanhf(x)
        : activation == Activation::kSigmoid ? 1 / (1 + expf(-x))
                                             : smaller(larger(x, bounds.low), bounds.high);
  }
}

}  // namespace nnc::rt
