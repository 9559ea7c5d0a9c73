#include "nnapi/model.h"

namespace nnc::rt::nnapi {
namespace {

bool find_writers(ANeuralNetworksModel& model, Error& error) {
  for (size_t k = 0; k < model.operations.size; ++k) {
    for (uint32_t index : model.operations[k].outputs) {
      Operand& operand = model.operands[index];
      if (operand.writer >= 0) return error.invalid("operand %u is written twice", index);
      if (operand.role != Operand::kTemporary && operand.role != Operand::kOutput) {
        return error.invalid("operation %zu writes operand %u, which is an input or has a value", k, index);
      }
      operand.writer = int32_t(k);
    }
  }
  for (uint32_t index : model.outputs) {
    if (model.operands[index].writer < 0) return error.invalid("no operation writes the output operand %u", index);
  }
  return true;
}

bool check_reads(const ANeuralNetworksModel& model, const Operation& operation, Error& error) {
  for (size_t k = 0; k < operation.inputs.size; ++k) {
    const uint32_t index = operation.inputs[k];
    const Operand& operand = model.operands[index];
    if (operand.role == Operand::kTemporary && operand.writer < 0) {
      return error.invalid("operand %u has no value, is not an input, and no operation writes it", index);
    }
    if (operand.role == Operand::kOmitted && !operation.uses[k].is_optional) {
      return error.invalid("its input %zu, operand %u, cannot be omitted", k, index);
    }
    if (operand.type.code == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL && operand.channels.scales.empty()) {
      return error.invalid("operand %u needs ANeuralNetworksModel_setOperandSymmPerChannelQuantParams", index);
    }
  }
  return true;
}

// Depth first, with a stack of its own: a model can be deeper than a thread's.
class Sorter {
 public:
  Sorter(ANeuralNetworksModel& model, Error& error) : model_(model), error_(error) {}

  bool sort() {
    visits_ = heap_.array<Visit>(model_.operations.size, error_);
    if (!visits_.data) return false;
    for (uint32_t index : model_.outputs) {
      if (!add(uint32_t(model_.operands[index].writer))) return false;
    }
    // The others never run, but they may not form a cycle either.
    const size_t needed = model_.order.size;
    for (uint32_t k = 0; k < model_.operations.size; ++k) {
      if (!add(k)) return false;
    }
    model_.order.size = needed;
    return true;
  }

 private:
  struct Visit {
    bool is_begun, is_done;
    size_t next_input;
  };

  bool enter(uint32_t operation) {
    Visit& visit = visits_[operation];
    if (visit.is_done) return true;
    if (visit.is_begun) return error_.invalid("operation %u depends on its own output", operation);
    visit.is_begun = true;
    return stack_.add(operation, heap_, error_);
  }

  bool add(uint32_t root) {
    if (!enter(root)) return false;
    while (!stack_.empty()) {
      const uint32_t top = stack_[stack_.size - 1];
      const Span<const uint32_t> inputs = model_.operations[top].inputs;
      Visit& visit = visits_[top];
      if (visit.next_input < inputs.size) {
        const int32_t writer = model_.operands[inputs[visit.next_input++]].writer;
        if (writer >= 0 && !enter(uint32_t(writer))) return false;
      } else {
        visit.is_done = true, --stack_.size;
        if (!model_.order.add(top, model_.heap, error_)) return false;
      }
    }
    return true;
  }

  ANeuralNetworksModel& model_;
  Error& error_;
  Heap heap_;
  Span<Visit> visits_;
  List<uint32_t> stack_;
};

// Whatever a parameter is computed from is one too.
void mark_uses(ANeuralNetworksModel& model) {
  for (size_t position = model.order.size; position-- > 0;) {
    const Operation& operation = model.operations[model.order[position]];
    bool computes_parameter = false;
    for (uint32_t index : operation.outputs) computes_parameter |= model.operands[index].is_parameter;
    for (size_t k = 0; k < operation.inputs.size; ++k) {
      Operand& operand = model.operands[operation.inputs[k]];
      operand.is_parameter |= computes_parameter || operation.is_parameter(k);
      operand.is_optional |= operation.uses[k].is_optional;
    }
  }
}

}  // namespace

bool analyze(ANeuralNetworksModel& model, Error& error) {
  if (model.outputs.empty()) return error.invalid("the model has no outputs");
  if (!find_writers(model, error)) return false;
  for (size_t k = 0; k < model.operations.size; ++k) {
    const Operation& operation = model.operations[k];
    if (!check_reads(model, operation, error)) return error.within("operation %zu, %s", k, operation.signature->name);
  }
  if (!Sorter(model, error).sort()) return false;
  mark_uses(model);
  return true;
}

}  // namespace nnc::rt::nnapi
