// Setting up an execution, and asking about it afterwards.
#include "nnapi/execution.h"

using namespace nnc::rt;
using namespace nnc::rt::nnapi;

namespace {

enum class Side { kInput, kOutput };

// Where the caller's bytes are: at `data`, or in a memory.
struct Place {
  const void* data;
  size_t length;
  const ANeuralNetworksMemory* memory = nullptr;
  size_t offset = 0;
};

int check_preparing(const ANeuralNetworksExecution& execution, const char* function) {
  if (execution.stage() == ANeuralNetworksExecution::kPreparing) return ANEURALNETWORKS_NO_ERROR;
  return fail(ANEURALNETWORKS_BAD_STATE, "%s: the execution has started", function);
}

// The caller may fill in dimensions, and nothing else.
bool refine(OperandType& type, const ANeuralNetworksOperandType& given, Error& error) {
  OperandType refined;
  if (!refined.read(given, error)) return false;
  const bool has_same_scaling = type.facts().scaling == TypeFacts::kIgnored ||
                                (refined.scale == type.scale && refined.zero_point == type.zero_point);
  if (refined.code != type.code || !has_same_scaling) {
    return error.invalid("the model has a %s with the scale %g and the zero point %d here", type.facts().name,
                         type.scale, type.zero_point);
  }
  if (!type.allows(refined.shape)) {
    return error.invalid("the model has the shape %s here, not %s", type.shape.text().chars,
                         refined.shape.text().chars);
  }
  type.shape = refined.shape;
  return true;
}

bool fill(Port& port, Side side, const ANeuralNetworksOperandType* type, const Place& place, Error& error) {
  port.is_set = true, port.data = const_cast<void*>(place.data), port.length = place.length, port.memory = place.memory;
  if (place.memory) {
    if (!(port.data = place.memory->range(place.offset, place.length, error))) return false;
    if (side == Side::kOutput && !place.memory->is_writable) return error.invalid("the memory lacks PROT_WRITE");
  }
  if (type && !refine(port.type, *type, error)) return false;
  const bool has_open_size = !port.data || (side == Side::kOutput && !port.type.has_known_shape());
  return has_open_size || port.type.check_length(port.length, error);
}

int set(ANeuralNetworksExecution* execution, Side side, int32_t index, const ANeuralNetworksOperandType* type,
        const Place& place, const char* function) {
  if (!execution || (!place.data && !place.memory && place.length)) return null_argument(function);
  if (const int status = check_preparing(*execution, function)) return status;
  const ANeuralNetworksModel& model = execution->compilation.model;
  const Span<Port> ports = side == Side::kInput ? execution->inputs : execution->outputs;
  if (uint32_t(index) >= ports.size) {
    return fail(ANEURALNETWORKS_BAD_DATA, "%s: there is no index %d, as the model has %zu", function, index,
                ports.size);
  }
  Port port;
  port.type = model.operands[(side == Side::kInput ? model.inputs : model.outputs)[size_t(index)]].type;
  Error error;
  if (!fill(port, side, type, place, error)) {
    error.within("%s, index %d", function, index);
    return fail(ANEURALNETWORKS_BAD_DATA, error);
  }
  retain(port.memory);
  release(ports[size_t(index)].memory);
  ports[size_t(index)] = port;
  return ANEURALNETWORKS_NO_ERROR;
}

int check_done(const ANeuralNetworksExecution& execution, const char* function) {
  if (execution.stage() == ANeuralNetworksExecution::kDone) return ANEURALNETWORKS_NO_ERROR;
  return fail(ANEURALNETWORKS_BAD_STATE, "%s: the execution is not done", function);
}

template <class Answer>
int ask_shape(const ANeuralNetworksExecution* execution, int32_t index, const uint32_t* place, const char* function,
              Answer answer) {
  if (!execution || !place) return null_argument(function);
  if (const int status = check_done(*execution, function)) return status;
  if (execution->result != ANEURALNETWORKS_NO_ERROR && execution->result != ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE) {
    return fail(ANEURALNETWORKS_BAD_STATE, "%s: the execution has failed", function);
  }
  if (uint32_t(index) >= execution->outputs.size) {
    return fail(ANEURALNETWORKS_BAD_DATA, "%s: there is no output %d", function, index);
  }
  const Port& port = execution->outputs[size_t(index)];
  answer(port.type.shape);
  return port.is_too_small() ? ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE : ANEURALNETWORKS_NO_ERROR;
}

}  // namespace

ANeuralNetworksExecution::~ANeuralNetworksExecution() {
  for (const Port& port : inputs) release(port.memory);
  for (const Port& port : outputs) release(port.memory);
  release(&compilation);
}

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksExecution** execution) {
  if (!compilation || !execution) return null_argument(__func__);
  *execution = nullptr;
  if (const int status = check_finished(compilation->state, "compilation")) return status;
  ANeuralNetworksExecution* made;
  if (const int status = create_as(made, *compilation)) return status;
  Error error;
  made->inputs = made->heap.array<Port>(compilation->model.inputs.size, error);
  made->outputs = made->heap.array<Port>(compilation->model.outputs.size, error);
  if (error.kind()) return release(made), fail(ANEURALNETWORKS_OUT_OF_MEMORY, error);
  *execution = made;
  return ANEURALNETWORKS_NO_ERROR;
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) { release(execution); }

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer, size_t length) {
  return set(execution, Side::kInput, index, type, {buffer, length}, __func__);
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer, size_t length) {
  return set(execution, Side::kOutput, index, type, {buffer, length}, __func__);
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  if (!memory) return null_argument(__func__);
  return set(execution, Side::kInput, index, type, {nullptr, length, memory, offset}, __func__);
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  if (!memory) return null_argument(__func__);
  return set(execution, Side::kOutput, index, type, {nullptr, length, memory, offset}, __func__);
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure) {
  if (!execution) return null_argument(__func__);
  if (!execution->compilation.is_for_device) {
    return fail(ANEURALNETWORKS_BAD_DATA, "timing needs ANeuralNetworksCompilation_createForDevices");
  }
  if (const int status = check_preparing(*execution, __func__)) return status;
  execution->measures = measure;
  return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution, int32_t durationCode,
                                         uint64_t* duration) {
  if (!execution || !duration) return null_argument(__func__);
  if (uint32_t(durationCode) > ANEURALNETWORKS_DURATION_IN_DRIVER) {
    return fail(ANEURALNETWORKS_BAD_DATA, "%d is not a DurationCode", durationCode);
  }
  if (const int status = check_done(*execution, __func__)) return status;
  const bool is_measured = execution->measures && execution->result == ANEURALNETWORKS_NO_ERROR;
  *duration = is_measured ? execution->durations[durationCode] : UINT64_MAX;
  return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution, int32_t index, uint32_t* rank) {
  return ask_shape(execution, index, rank, __func__, [=](const Shape& shape) { *rank = uint32_t(shape.rank); });
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution, int32_t index,
                                                        uint32_t* dimensions) {
  return ask_shape(execution, index, dimensions, __func__, [=](const Shape& shape) {
    for (int axis = 0; axis < shape.rank; ++axis) dimensions[axis] = uint32_t(shape[axis]);
  });
}
