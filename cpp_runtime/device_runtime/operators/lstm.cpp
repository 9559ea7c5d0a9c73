// LSTM layers, with or without an input gate of their own, peepholes, a projection and layer normalization.
#include <math.h>

#include "operators/families.h"
#include "operators/sequence.h"
#include "target.h"

namespace nnc::rt {
namespace {

enum Gate { kInput, kForget, kCandidate, kOutput, kGates };

// Where a cell's operands start among the layer's inputs.
struct Positions {
  size_t weights, states, norms, auxiliary_weights;
};
constexpr size_t kAuxiliaryInput = 39, kNowhere = 100;
constexpr Positions kOnly = {1, 18, 20, kNowhere}, kForward = {1, 35, 48, 40}, kBackward = {18, 37, 52, 44};

struct Cell {
  Cell(const Layer& layer, const Positions& at) {
    auto take = [&, k = at.weights]() mutable { return layer.optional(k++); };
    for (const Tensor*& each : weights) each = take();
    for (const Tensor*& each : recurrent) each = take();
    peepholes[kInput] = take(), peepholes[kForget] = take(), peepholes[kOutput] = take();
    for (const Tensor*& each : biases) each = take();
    projection = take(), projection_bias = take();
    for (size_t gate = 0; gate < kGates; ++gate) {
      norms[gate] = layer.optional(at.norms + gate);
      auxiliary_weights[gate] = layer.optional(at.auxiliary_weights + gate);
    }
    hidden = layer.optional(at.states), memory = layer.optional(at.states + 1);
    if (recurrent[kOutput]) units = recurrent[kOutput]->shape[0], width = recurrent[kOutput]->shape.last();
  }

  // Without weights, the input gate is the complement of the forget gate.
  int first_gate() const { return weights[kInput] ? kInput : kForget; }
  uint64_t scratch_bytes() const { return sizeof(float) * ((kGates + 1) * uint64_t(units) + uint64_t(width)); }

  const Tensor *weights[kGates], *auxiliary_weights[kGates], *recurrent[kGates], *biases[kGates], *norms[kGates];
  const Tensor* peepholes[kGates] = {};
  const Tensor *projection, *projection_bias, *hidden, *memory;
  int units = 0, width = 0;  // Of the memory, and of the hidden state.
};

// It is there exactly if it is wanted.
bool require_if(bool is_wanted, const Tensor* x, const Shape& shape, const char* what, Error& error) {
  if (is_wanted) return require_floats(x, shape, what, error);
  return !x || error.invalid("%s '%s' belongs with operands that are omitted", what, x->name);
}

bool check_gate(const Cell& cell, int gate, const Pass& pass, Error& error) {
  const bool exists = gate >= cell.first_gate();
  const Shape vector = {1, {cell.units}};
  const auto matrix = [&](int columns) { return Shape{2, {cell.units, columns}}; };
  const int auxiliary_width = pass.auxiliary ? pass.auxiliary->shape.last() : 0;
  return require_if(exists, cell.weights[gate], matrix(pass.input->shape.last()), "a gate's weights", error) &&
         require_if(exists, cell.recurrent[gate], matrix(cell.width), "a gate's recurrent weights", error) &&
         require_if(exists && pass.auxiliary, cell.auxiliary_weights[gate], matrix(auxiliary_width),
                    "a gate's auxiliary weights", error) &&
         require_if(exists, cell.biases[gate], vector, "a gate's bias", error) &&
         require_if(exists && cell.norms[kForget], cell.norms[gate], vector, "a gate's normalization", error) &&
         (!exists || gate == kCandidate ||
          require_if(cell.peepholes[kForget], cell.peepholes[gate], vector, "a gate's peephole", error));
}

bool check_cell(Layer& layer, const Cell& cell, const Pass& pass, Error& error) {
  if (!(layer.options.cell_clip >= 0 && layer.options.proj_clip >= 0)) return error.invalid("a clip is negative");
  for (int gate = kOutput; gate >= 0; --gate) {
    if (!check_gate(cell, gate, pass, error)) return false;
  }
  const bool projects = cell.projection || cell.width != cell.units;
  layer.scratch_bytes = larger(layer.scratch_bytes, cell.scratch_bytes());
  return require_if(projects, cell.projection, {2, {cell.width, cell.units}}, "the projection", error) &&
         require_if(projects && cell.projection_bias, cell.projection_bias, {1, {cell.width}}, "the bias", error) &&
         require_state(cell.hidden, pass.batch, cell.width, error) &&
         require_state(cell.memory, pass.batch, cell.units, error);
}

void normalize(float* values, int count) {
  double mean = 0, variance = 0;
  for (int k = 0; k < count; ++k) mean += double(values[k]) / count;
  for (int k = 0; k < count; ++k) variance += (values[k] - mean) * (values[k] - mean) / count;
  const double factor = 1 / sqrt(variance + kNormEpsilon);
  for (int k = 0; k < count; ++k) values[k] = float((values[k] - mean) * factor);
}

void clip(float* values, int count, float limit) {
  for (int k = 0; limit > 0 && k < count; ++k) values[k] = smaller(larger(values[k], -limit), limit);
}

// One sequence at a time, in the scratch.
class Stepper {
 public:
  Stepper(const Cell& cell, const Pass& pass, const Options& options, void* scratch)
      : cell_(cell),
        pass_(pass),
        options_(options),
        hidden_(static_cast<float*>(scratch)),
        memory_(hidden_ + cell.width) {}

  void run(const Tensor* new_hidden = nullptr, const Tensor* new_memory = nullptr) {
    for (int sequence = 0; sequence < pass_.batch; ++sequence) {
      load_state(*cell_.hidden, sequence, cell_.width, hidden_);
      load_state(*cell_.memory, sequence, cell_.units, memory_);
      for (int step = 0; step < pass_.steps; ++step) advance(pass_.row(sequence, step));
      store_state(hidden_, sequence, cell_.width, *cell_.hidden, new_hidden);
      store_state(memory_, sequence, cell_.units, *cell_.memory, new_memory);
    }
  }

 private:
  float* values_of(int gate) const { return memory_ + size_t(gate + 1) * size_t(cell_.units); }

  float* compute(int gate, int row) const {
    const int units = cell_.units;
    float* const values = values_of(gate);
    for (int k = 0; k < units; ++k) {
      values[k] = cell_.peepholes[gate] ? cell_.peepholes[gate]->data<float>()[k] * memory_[k] : 0;
    }
    add_product(*cell_.weights[gate], pass_.input_row(row), values);
    if (pass_.auxiliary) add_product(*cell_.auxiliary_weights[gate], pass_.auxiliary_row(row), values);
    add_product(*cell_.recurrent[gate], hidden_, values);
    if (cell_.norms[gate]) {
      normalize(values, units);
      for (int k = 0; k < units; ++k) values[k] *= cell_.norms[gate]->data<float>()[k];
    }
    for (int k = 0; k < units; ++k) values[k] += cell_.biases[gate]->data<float>()[k];
    activate(gate == kCandidate ? options_.activation : Activation::kSigmoid, values, units);
    return values;
  }

  void advance(int row) {
    const int units = cell_.units, width = cell_.width;
    const float* const input = cell_.first_gate() == kInput ? compute(kInput, row) : nullptr;
    const float* const forget = compute(kForget, row);
    float* const candidate = compute(kCandidate, row);
    for (int k = 0; k < units; ++k)
      memory_[k] = memory_[k] * forget[k] + candidate[k] * (input ? input[k] : 1 - forget[k]);
    clip(memory_, units, options_.cell_clip);

    // The output gate's peephole sees the new memory.
    float* const gated = compute(kOutput, row);
    for (int k = 0; k < units; ++k) candidate[k] = memory_[k];
    activate(options_.activation, candidate, units);
    for (int k = 0; k < units; ++k) gated[k] *= candidate[k];

    if (cell_.projection) {
      for (int k = 0; k < width; ++k) hidden_[k] = cell_.projection_bias ? cell_.projection_bias->data<float>()[k] : 0;
      add_product(*cell_.projection, gated, hidden_);
      clip(hidden_, width, options_.proj_clip);
    } else {
      for (int k = 0; k < width; ++k) hidden_[k] = gated[k];
    }
    for (int k = 0; k < width; ++k) pass_.output_row(row)[k] = hidden_[k];
  }

  const Cell& cell_;
  const Pass& pass_;
  const Options& options_;
  float *hidden_, *memory_;  // The gates follow.
};

// NNAPI's outputs are room for the gates, the hidden state, the memory and the result.
constexpr size_t kWithStates = 4;

bool infer_lstm(Layer& layer, Heap& heap, Error& error) {
  if (!widen_weights(layer, heap, error)) return false;
  if (layer.options.mode != 0) return error.unsupported("the runtime has only the full LSTM kernel, not the basic one");
  const size_t outputs = layer.outputs.size;
  if (outputs != 1 && outputs != kWithStates) return error.invalid("it cannot have %zu outputs", outputs);
  const Cell cell(layer, kOnly);
  return require_sequences(layer, layer.op() == Op::LSTM ? 2 : 3, nullptr, error) &&
         check_cell(layer, cell, only_pass(layer), error) && set_rows(layer, outputs - 1, cell.width, error) &&
         (outputs == 1 || (set_rows(layer, 0, int64_t(kGates - cell.first_gate()) * cell.units, error) &&
                           set_rows(layer, 1, cell.width, error) && set_rows(layer, 2, cell.units, error)));
}

bool run_lstm(const Layer& layer, void* scratch, Error&) {
  const Cell cell(layer, kOnly);
  const Pass pass = only_pass(layer);
  Stepper stepper(cell, pass, layer.options, scratch);
  if (layer.outputs.size == 1) return stepper.run(), true;
  for (int k = 0; k < layer.output(0).elements(); ++k) layer.output(0).data<float>()[k] = 0;
  return stepper.run(&layer.output(1), &layer.output(2)), true;
}

Pass pass_of(const Layer& layer, const Cell& forward, bool is_backward) {
  return bidirectional_pass(layer, is_backward, layer.optional(kAuxiliaryInput), forward.auxiliary_weights[kForget],
                            forward.width);
}

bool infer_bidirectional(Layer& layer, Heap& heap, Error& error) {
  if (!widen_weights(layer, heap, error)) return false;
  const Cell forward(layer, kForward), backward(layer, kBackward);
  return require_directions(layer, error) && require_sequences(layer, 3, layer.optional(kAuxiliaryInput), error) &&
         check_cell(layer, forward, pass_of(layer, forward, false), error) &&
         check_cell(layer, backward, pass_of(layer, forward, true), error) &&
         set_directions(layer, forward.width, backward.width, error);
}

bool run_bidirectional(const Layer& layer, void* scratch, Error&) {
  const Cell forward(layer, kForward), backward(layer, kBackward);
  Stepper(forward, pass_of(layer, forward, false), layer.options, scratch).run();
  Stepper(backward, pass_of(layer, forward, true), layer.options, scratch).run();
  return true;
}

constexpr Operator kOperators[] = {
    {Op::LSTM, 1, 24, Operator::kAny, infer_lstm, run_lstm},
    {Op::UNIDIRECTIONAL_SEQUENCE_LSTM, 1, 24, 1, infer_lstm, run_lstm},
    {Op::BIDIRECTIONAL_SEQUENCE_LSTM, 1, 56, Operator::kAny, infer_bidirectional, run_bidirectional},
};

}  // namespace

const Family kLstm = kOperators;

}  // namespace nnc::rt
