#include "nnfw/registered.h"

#include "nnfw/types.h"

namespace nnc::rt {
namespace {

struct Kernel {
  nnfw_custom_eval eval;
  const Model* resized;
};

struct Call {
  nnfw_custom_eval eval;
  Span<nnfw_operand> operands;
  char* options;  // A copy, because the kernel may write to it.
};

bool has_declared_inputs(const Layer& layer, const Model& model) {
  for (const Graph& graph : model.graphs) {
    if (uintptr_t(layer.node) - uintptr_t(graph.nodes.data) >= graph.nodes.size * sizeof(Node)) continue;
    for (const Tensor* input : layer.inputs) {
      if (input && input->shape != graph.tensors[size_t(input->index)].shape) return false;
    }
  }
  return true;
}

const Tensor* operand_of(const Layer& layer, size_t k) {
  return k < layer.inputs.size ? layer.inputs[k] : layer.outputs[k - layer.inputs.size];
}

bool infer(Layer& layer, Heap& heap, Error& error) {
  const Kernel& kernel = *static_cast<Kernel*>(layer.context);
  if (kernel.resized && !has_declared_inputs(layer, *kernel.resized)) {
    return error.unsupported("a registered kernel has no shape rule, so the shapes of its inputs cannot change");
  }
  const Span<const uint8_t> options = layer.node->custom_options;
  Call* const call = heap.make<Call>(error);
  if (!call) return false;
  *call = {kernel.eval, heap.array<nnfw_operand>(layer.inputs.size + layer.outputs.size, error),
           static_cast<char*>(heap.bytes(options.size, error))};
  if (!call->operands.data || !call->options) return false;
  if (!options.empty()) memcpy(call->options, options.data, options.size);
  for (size_t k = 0; k < call->operands.size; ++k) {
    if (operand_of(layer, k) && !describe(*operand_of(layer, k), call->operands[k].type, error)) return false;
  }
  layer.context = call, layer.is_impure = true;
  return true;
}

bool run(const Layer& layer, void*, Error&) {
  const Call& call = *static_cast<Call*>(layer.context);
  for (size_t k = 0; k < call.operands.size; ++k) {
    call.operands[k].allocation = operand_of(layer, k) ? operand_of(layer, k)->data() : nullptr;
  }
  nnfw_custom_kernel_params parameters = {layer.inputs.size, call.operands.data, layer.outputs.size,
                                          call.operands.data + layer.inputs.size};
  call.eval(&parameters, call.options, layer.node->custom_options.size);
  return true;
}

constexpr Operator kDefinition = {Op::CUSTOM, 0, Operator::kAny, Operator::kAny, infer, run};

}  // namespace

bool Registration::serves(const char* code) const {
  constexpr char kDomain[] = "@onnx:";
  const size_t length = strlen(id);
  return strncmp(code, id, length) == 0 && (!code[length] || strncmp(code + length, kDomain, strlen(kDomain)) == 0);
}

bool define_registered(const Registration& kernel, const Model* resized, CustomOperator& custom, Heap& heap,
                       Error& error) {
  custom.definition = &kDefinition;
  return (custom.context = heap.make<Kernel>(error, Kernel{kernel.eval, resized}));
}

}  // namespace nnc::rt
