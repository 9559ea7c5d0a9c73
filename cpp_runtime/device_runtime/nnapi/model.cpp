#include "nnapi/model.h"

#include <float.h>

using namespace nnc::rt;
using namespace nnc::rt::nnapi;

namespace {

// Every change to a model fails in the same ways.
template <class Change>
int change(ANeuralNetworksModel* model, const char* function, bool has_arguments, Change apply) {
  if (!model || !has_arguments) return null_argument(function);
  if (model->state != State::kOpen) return fail(ANEURALNETWORKS_BAD_STATE, "%s: the model is finished", function);
  Error error;
  if (apply(error)) return ANEURALNETWORKS_NO_ERROR;
  error.within("%s", function);
  return fail(ANEURALNETWORKS_BAD_DATA, error);
}

Operand* find_operand(ANeuralNetworksModel& model, uint32_t index, Error& error) {
  if (index < model.operands.size) return &model.operands[index];
  error.invalid("there is no operand %d, as the model has %zu", int32_t(index), model.operands.size);
  return nullptr;
}

// Its data is null if that fails.
Span<const uint32_t> copy_indices(ANeuralNetworksModel& model, const uint32_t* indices, uint32_t count, Error& error) {
  for (uint32_t k = 0; k < count; ++k) {
    if (!find_operand(model, indices[k], error)) return {};
  }
  return copy(indices, count, model.heap, error);
}

// With null the operand is omitted.
bool set_value(ANeuralNetworksModel& model, int32_t index, const uint8_t* value, size_t length, bool copies,
               Error& error) {
  Operand* const operand = find_operand(model, uint32_t(index), error);
  if (!operand) return false;
  if (operand->role == Operand::kInput || operand->role == Operand::kOutput) {
    return error.invalid("operand %d is an input or an output of the model", index);
  }
  if (value && !operand->type.check_length(length, error)) return error.within("operand %d", index);
  if (value && copies && !(value = copy(value, length, model.heap, error).data)) return false;
  operand->value = value;
  operand->role = value ? Operand::kConstant : Operand::kOmitted;
  return true;
}

bool set_channels(ANeuralNetworksModel& model, Operand& operand, const ANeuralNetworksSymmPerChannelQuantParams& given,
                  Error& error) {
  const Shape& shape = operand.type.shape;
  if (operand.type.code != ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL) {
    return error.invalid("a %s has no scales by channel", operand.type.facts().name);
  }
  if (!given.scales || given.scaleCount == 0 || given.channelDim >= uint32_t(shape.rank) ||
      given.scaleCount != uint32_t(shape[int(given.channelDim)])) {
    return error.invalid("%u scales do not fit axis %u of %s", given.scaleCount, given.channelDim, shape.text().chars);
  }
  for (float scale : Span<const float>(given.scales, given.scaleCount)) {
    if (!(scale > 0 && scale <= FLT_MAX)) return error.invalid("the scale %g is not positive and finite", scale);
  }
  const Quantization channels = {copy(given.scales, given.scaleCount, model.heap, error),
                                 model.heap.array<int32_t>(given.scaleCount, error), int(given.channelDim)};
  if (error.kind()) return false;
  operand.channels = channels;
  return true;
}

// Gives the role to the operands for as long as they are free, and says to how many.
size_t claim(ANeuralNetworksModel& model, Span<const uint32_t> indices, Operand::Role role) {
  size_t count = 0;
  for (; count < indices.size && model.operands[indices[count]].role == Operand::kTemporary; ++count) {
    model.operands[indices[count]].role = role;
  }
  return count;
}

void unclaim(ANeuralNetworksModel& model, Span<const uint32_t> indices) {
  for (uint32_t index : indices) model.operands[index].role = Operand::kTemporary;
}

// Replaces the model's lists, or changes nothing.
bool identify(ANeuralNetworksModel& model, Span<const uint32_t> inputs, Span<const uint32_t> outputs, Error& error) {
  unclaim(model, model.inputs), unclaim(model, model.outputs);
  const size_t free_inputs = claim(model, inputs, Operand::kInput);
  const size_t free_outputs = claim(model, outputs, Operand::kOutput);
  if (free_inputs == inputs.size && free_outputs == outputs.size) {
    model.inputs = inputs, model.outputs = outputs;
    return true;
  }
  unclaim(model, {inputs.data, free_inputs}), unclaim(model, {outputs.data, free_outputs});
  claim(model, model.inputs, Operand::kInput), claim(model, model.outputs, Operand::kOutput);
  return error.invalid("operand %u is listed twice, or has a value",
                       free_inputs < inputs.size ? inputs[free_inputs] : outputs[free_outputs]);
}

}  // namespace

ANeuralNetworksModel::~ANeuralNetworksModel() {
  for (const ANeuralNetworksMemory* memory : memories) release(memory);
}

int ANeuralNetworksModel_create(ANeuralNetworksModel** model) {
  return model ? create_as(*model) : null_argument(__func__);
}

void ANeuralNetworksModel_free(ANeuralNetworksModel* model) { release(model); }

int ANeuralNetworksModel_addOperand(ANeuralNetworksModel* model, const ANeuralNetworksOperandType* type) {
  return change(model, __func__, type, [&](Error& error) {
    Operand operand;
    return operand.type.read(*type, error) && model->operands.add(operand, model->heap, error);
  });
}

int ANeuralNetworksModel_setOperandValue(ANeuralNetworksModel* model, int32_t index, const void* buffer,
                                         size_t length) {
  return change(model, __func__, buffer || !length, [&](Error& error) {
    const bool copies = length <= ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES;
    return set_value(*model, index, static_cast<const uint8_t*>(buffer), length, copies, error);
  });
}

int ANeuralNetworksModel_setOperandValueFromMemory(ANeuralNetworksModel* model, int32_t index,
                                                   const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return change(model, __func__, memory, [&](Error& error) {
    const uint8_t* const value = memory->range(offset, length, error);
    if (!value || !model->memories.add(memory, model->heap, error)) return false;
    retain(memory);
    return set_value(*model, index, value, length, false, error);
  });
}

int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(
    ANeuralNetworksModel* model, int32_t index, const ANeuralNetworksSymmPerChannelQuantParams* channelQuant) {
  return change(model, __func__, channelQuant, [&](Error& error) {
    Operand* const operand = find_operand(*model, uint32_t(index), error);
    return operand && set_channels(*model, *operand, *channelQuant, error);
  });
}

int ANeuralNetworksModel_addOperation(ANeuralNetworksModel* model, ANeuralNetworksOperationType type,
                                      uint32_t inputCount, const uint32_t* inputs, uint32_t outputCount,
                                      const uint32_t* outputs) {
  return change(model, __func__, inputs && outputs, [&](Error& error) {
    Operation operation;
    if (!(operation.signature = find_signature(type)))
      return error.invalid("%d is not an operation of NNAPI 1.2", type);
    operation.inputs = copy_indices(*model, inputs, inputCount, error);
    operation.outputs = copy_indices(*model, outputs, outputCount, error);
    operation.uses = model->heap.array<Operation::Use>(operation.inputs.size, error);
    return !error.kind() && operation.match(model->operands, error) &&
           model->operations.add(operation, model->heap, error);
  });
}

int ANeuralNetworksModel_identifyInputsAndOutputs(ANeuralNetworksModel* model, uint32_t inputCount,
                                                  const uint32_t* inputs, uint32_t outputCount,
                                                  const uint32_t* outputs) {
  return change(model, __func__, inputs && outputs, [&](Error& error) {
    const Span<const uint32_t> kept_inputs = copy_indices(*model, inputs, inputCount, error);
    const Span<const uint32_t> kept_outputs = copy_indices(*model, outputs, outputCount, error);
    return !error.kind() && identify(*model, kept_inputs, kept_outputs, error);
  });
}

int ANeuralNetworksModel_relaxComputationFloat32toFloat16(ANeuralNetworksModel* model, bool) {
  return change(model, __func__, true, [](Error&) { return true; });
}

int ANeuralNetworksModel_finish(ANeuralNetworksModel* model) {
  return change(model, __func__, true, [&](Error& error) {
    model->state = analyze(*model, error) ? State::kFinished : State::kFailed;
    return model->state == State::kFinished;
  });
}
