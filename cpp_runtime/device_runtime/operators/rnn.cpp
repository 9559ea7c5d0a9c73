// Plain recurrent layers, and SVDF.
#include "operators/families.h"
#include "operators/products.h"
#include "operators/sequence.h"

namespace nnc::rt {
namespace {

constexpr size_t kAuxiliaryInput = 9, kAuxiliaryWeights = 10;

struct Cell {
  Cell(const Layer& layer, bool is_backward)
      : weights(layer.input(is_backward ? 5 : 1)),
        recurrent(layer.input(is_backward ? 6 : 2)),
        bias(layer.input(is_backward ? 7 : 3)),
        hidden(layer.input(is_backward ? 8 : 4)),
        auxiliary_weights(layer.optional(kAuxiliaryWeights + is_backward)),
        units(weights.shape[0]) {}

  const Tensor &weights, &recurrent, &bias, &hidden;
  const Tensor* auxiliary_weights;
  int units;
};

bool check_cell(Layer& layer, const Cell& cell, const Pass& pass, Error& error) {
  layer.scratch_bytes = larger(layer.scratch_bytes, sizeof(float) * uint64_t(cell.units));
  if (cell.auxiliary_weights && !pass.auxiliary) return error.invalid("its auxiliary operands are incomplete");
  return require_floats(&cell.weights, {2, {cell.units, pass.input->shape.last()}}, "the weights", error) &&
         require_floats(&cell.recurrent, {2, {cell.units, cell.units}}, "the recurrent weights", error) &&
         require_floats(&cell.bias, {1, {cell.units}}, "the bias", error) &&
         require_state(&cell.hidden, pass.batch, cell.units, error) &&
         (!pass.auxiliary || require_floats(cell.auxiliary_weights, {2, {cell.units, pass.auxiliary->shape.last()}},
                                            "the auxiliary weights", error));
}

void run_pass(const Cell& cell, const Pass& pass, Activation activation, const Tensor* new_state, void* scratch) {
  float* const hidden = static_cast<float*>(scratch);
  for (int sequence = 0; sequence < pass.batch; ++sequence) {
    load_state(cell.hidden, sequence, cell.units, hidden);
    for (int step = 0; step < pass.steps; ++step) {
      const int row = pass.row(sequence, step);
      float* const result = pass.output_row(row);
      for (int k = 0; k < cell.units; ++k) result[k] = cell.bias.data<float>()[k];
      add_product(cell.weights, pass.input_row(row), result);
      if (pass.auxiliary) add_product(*cell.auxiliary_weights, pass.auxiliary_row(row), result);
      add_product(cell.recurrent, hidden, result);
      activate(activation, result, cell.units);
      for (int k = 0; k < cell.units; ++k) hidden[k] = result[k];
    }
    store_state(hidden, sequence, cell.units, cell.hidden, new_state);
  }
}

// The result, with or without the new state in front of it.
bool set_results(Layer& layer, int64_t state_width, int width, Error& error) {
  const size_t outputs = layer.outputs.size;
  if (outputs != 1 && outputs != 2) return error.invalid("it cannot have %zu outputs", outputs);
  return set_rows(layer, outputs - 1, width, error) && (outputs == 1 || set_rows(layer, 0, state_width, error));
}

const Tensor* new_state_of(const Layer& layer) { return layer.outputs.size == 2 ? &layer.output(0) : nullptr; }

bool infer_rnn(Layer& layer, Heap& heap, Error& error) {
  if (!widen_weights(layer, heap, error)) return false;
  const Cell cell(layer, false);
  return require_sequences(layer, layer.op() == Op::RNN ? 2 : 3, nullptr, error) &&
         set_results(layer, cell.units, cell.units, error) && check_cell(layer, cell, only_pass(layer), error);
}

bool run_rnn(const Layer& layer, void* scratch, Error&) {
  return run_pass(Cell(layer, false), only_pass(layer), layer.options.activation, new_state_of(layer), scratch), true;
}

Pass pass_of(const Layer& layer, bool is_backward) {
  // LiteRT, and so the compiler, heeds an auxiliary input without weights only if time comes first.
  const bool has_weights = layer.optional(kAuxiliaryWeights);
  const Tensor* const auxiliary = has_weights || layer.options.time_major ? layer.optional(kAuxiliaryInput) : nullptr;
  return bidirectional_pass(layer, is_backward, auxiliary, has_weights, Cell(layer, false).units);
}

bool infer_bidirectional(Layer& layer, Heap& heap, Error& error) {
  if (!widen_weights(layer, heap, error)) return false;
  const Cell forward(layer, false), backward(layer, true);
  return require_directions(layer, error) && require_sequences(layer, 3, layer.optional(kAuxiliaryInput), error) &&
         check_cell(layer, forward, pass_of(layer, false), error) &&
         check_cell(layer, backward, pass_of(layer, true), error) &&
         set_directions(layer, forward.units, backward.units, error);
}

bool run_bidirectional(const Layer& layer, void* scratch, Error&) {
  run_pass(Cell(layer, false), pass_of(layer, false), layer.options.activation, nullptr, scratch);
  run_pass(Cell(layer, true), pass_of(layer, true), layer.options.activation, nullptr, scratch);
  return true;
}

// Each filter projects the input to a number, remembers the last few of them, and weighs those over time.
enum SvdfInput { kFeatureWeights = 1, kTimeWeights, kBias, kHistory };

bool infer_svdf(Layer& layer, Heap& heap, Error& error) {
  if (!widen_weights(layer, heap, error)) return false;
  const Tensor& time_weights = layer.input(kTimeWeights);
  if (!require_sequences(layer, 2, nullptr, error) || !require_floats(time_weights, 2, "the weights", error))
    return false;
  const int filters = time_weights.shape[0], rank = layer.options.rank;
  if (time_weights.elements() == 0 || rank < 1 || filters % rank != 0) {
    return error.invalid("weights of the shape %s cannot have the rank %d", time_weights.shape.text().chars, rank);
  }
  const Shape& input = layer.input().shape;
  layer.scratch_bytes = time_weights.bytes();
  return require_floats(&layer.input(kFeatureWeights), {2, {filters, input[1]}}, "the weights", error) &&
         (!layer.optional(kBias) || require_floats(layer.optional(kBias), {1, {filters / rank}}, "the bias", error)) &&
         require_state(layer.optional(kHistory), input[0], time_weights.elements(), error) &&
         set_results(layer, time_weights.elements(), filters / rank, error);
}

void forget_oldest(float* history, int length) {
  for (int k = 1; k < length; ++k) history[k - 1] = history[k];
  history[length - 1] = 0;
}

bool run_svdf(const Layer& layer, void* scratch, Error&) {
  const Tensor &time_weights = layer.input(kTimeWeights), &state = layer.input(kHistory);
  const int filters = time_weights.shape[0], length = time_weights.shape[1], rank = layer.options.rank;
  const int width = layer.input().shape[1];
  // NNAPI's state has room for the next number; Circle's still holds the oldest.
  const bool has_room = new_state_of(layer);
  const Pass pass = only_pass(layer);
  float* const histories = static_cast<float*>(scratch);
  for (int sequence = 0; sequence < pass.batch; ++sequence) {
    load_state(state, sequence, filters * length, histories);
    float* const result = pass.output_row(sequence);
    for (int k = 0; k < filters / rank; ++k)
      result[k] = layer.optional(kBias) ? layer.input(kBias).data<float>()[k] : 0;
    for (int filter = 0; filter < filters; ++filter) {
      float* const history = histories + filter * length;
      if (!has_room) forget_oldest(history, length);
      history[length - 1] = 0;
      const float* const features = layer.input(kFeatureWeights).data<float>() + filter * width;
      add_products(history + length - 1, pass.input_row(sequence), features, width, 1, width);
      add_products(result + filter / rank, history, time_weights.data<float>() + filter * length, length, 1, length);
      if (has_room) forget_oldest(history, length);
    }
    activate(layer.options.activation, result, filters / rank);
    store_state(histories, sequence, filters * length, state, new_state_of(layer));
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::RNN, 5, 5, Operator::kAny, infer_rnn, run_rnn},
    {Op::UNIDIRECTIONAL_SEQUENCE_RNN, 5, 5, 1, infer_rnn, run_rnn},
    {Op::BIDIRECTIONAL_SEQUENCE_RNN, 9, 12, Operator::kAny, infer_bidirectional, run_bidirectional},
    {Op::SVDF, 3, 5, Operator::kAny, infer_svdf, run_svdf},
};

}  // namespace

const Family kRnn = kOperators;

}  // namespace nnc::rt
