#include "plan/plan.h"

#include "model/ieee.h"
#include "threads/float_mode.h"

namespace nnc::rt {
namespace {

// Each call of a subgraph gets its own copy. Nested calls could ask for exponentially many.
size_t most_entries(const Model& model) {
  constexpr size_t kCopies = 16, kAlwaysAllowed = 100000;
  size_t entries = 0;
  for (const Graph& graph : model.graphs) entries += 1 + graph.tensors.size + graph.nodes.size;
  return kCopies * entries + kAlwaysAllowed;
}

bool copy_constant(Binding& binding, const TensorInfo& input, Heap& heap, Error& error) {
  if (!binding.constant || !binding.shape.is_valid()) return true;  // Inference refuses the latter.
  const uint64_t bytes = uint64_t(binding.shape.elements()) * size_of(input.type);
  void* const copy = heap.bytes(bytes, error);
  if (copy) copy_bytes(copy, binding.constant, bytes);
  return (binding.constant = copy);
}

}  // namespace

bool Plan::infer(const Model& model, Span<const Binding> bindings, Span<const CustomOperator> customs, Error& error) {
  const ScopedFloatMode mode;
  if (!verify(model, error)) return false;
  shared_.model = &model, shared_.customs = customs, shared_.entries_left = most_entries(model);
  const Graph& graph = model.graphs[model.main];
  const Span<Binding> own = shared_.heap.array<Binding>(bindings.size, error);
  for (size_t k = 0; k < smaller(own.size, graph.inputs.size); ++k) {
    if (!copy_constant(own[k] = bindings[k], graph.tensors[graph.inputs[k]], shared_.heap, error)) return false;
  }
  return own.data && (main_ = infer_program(shared_, model.main, own, error));
}

bool Plan::prepare(const Settings& settings, Error& error) {
  const ScopedFloatMode mode;
  shared_.reference_kernels = settings.reference_kernels, offload_ = settings.offload;
  return prepare_program(*main_, settings.offload, error) &&
         workers_.start(settings.threads, shared_.scratch_bytes, error);
}

bool Plan::run(const void* const* inputs, void* const* outputs, Error& error) {
  for (size_t k = 0; k < main_->inputs.size; ++k) main_->set_input(k, inputs[k]);
  for (size_t k = 0; k < main_->outputs.size; ++k) main_->set_output(k, outputs[k]);
  const ScopedFloatMode mode;
  workers_.wake();
  const bool succeeded = main_->run(workers_, error);
  workers_.rest();
  if (!succeeded && offload_) offload_->abandon_run();
  return succeeded;
}

void Plan::reset() {
  for (Tensor* variable : shared_.variables) restore(*variable);
  for (bool* done : shared_.once_flags) *done = false;
}

}  // namespace nnc::rt
