// From a graph's nodes to a program's layers, with every shape known and every constant computed.
#include "operators/box.h"
#include "operators/families.h"
#include "plan/control.h"
#include "plan/plan.h"

namespace nnc::rt {
namespace {

constexpr int kDeepestNesting = 32;
// A constant that is much larger than its sources is made in the arena instead, on every run.
constexpr uint64_t kFoldedGrowth = 8, kSmallConstant = 1 << 20;

bool fit_quantization(Tensor& tensor, Error& error) {
  Quantization& grid = tensor.quantization;
  if (grid.scales.size < 2) return true;
  if (tensor.shape.rank == 1) grid.axis = 0;  // Converters give a bias the axis of its weights.
  if (grid.axis >= 0 && grid.axis < tensor.shape.rank && size_t(tensor.shape[grid.axis]) == grid.scales.size)
    return true;
  return error.invalid("'%s' has %zu scales along axis %d, but the shape %s", tensor.name, grid.scales.size, grid.axis,
                       tensor.shape.text().chars);
}

bool settle_shape(Tensor& tensor, Error& error) {
  if (tensor.shape.is_valid()) return fit_quantization(tensor, error);
  return error.invalid("'%s' has the shape %s, which is unknown, impossible or over 2^31 elements", tensor.name,
                       tensor.shape.text().chars);
}

// A constant stays in the model if it is aligned there.
bool store(Tensor& tensor, Shared& shared, Error& error) {
  const uint8_t* const contents = tensor.contents.data;
  if (tensor.is_constant() && contents && reinterpret_cast<uintptr_t>(contents) % size_of(tensor.type) == 0) {
    tensor.memory = const_cast<uint8_t*>(contents);
  } else {
    if (!(tensor.memory = shared.heap.bytes(tensor.bytes(), error))) return false;
    restore(tensor);
  }
  return fit_quantization(tensor, error) && (tensor.is_constant() || shared.variables.add(&tensor, shared.heap, error));
}

bool look_up(Span<const int32_t> indices, Program& program, Span<Tensor*>& found, Error& error) {
  found = program.shared.heap.array<Tensor*>(indices.size, error);
  for (size_t k = 0; k < found.size; ++k) found[k] = indices[k] == kOmitted ? nullptr : &program.tensors[indices[k]];
  return found.data;
}

bool bind(Tensor& input, const Binding* binding, Error& error) {
  if (binding) input.shape = binding->shape;
  if (!settle_shape(input, error)) return false;
  if (binding && binding->constant) {
    input.storage = Storage::kConstant;
    input.memory = const_cast<void*>(binding->constant);
    input.contents = {input.data<const uint8_t>(), size_t(input.bytes())};
  }
  return true;
}

bool define(Layer& layer, Shared& shared, Error& error) {
  if (layer.op() != Op::CUSTOM) {
    if ((layer.definition = find_control_operator(layer.op()))) return layer.context = &shared, true;
    layer.definition = find_operator(layer.op());
    return layer.definition || error.unsupported(
                                   "the runtime does not have this operator; a package that carries a "
                                   "compiled artifact (nnc package --artifact) does not need it");
  }
  for (const CustomOperator& custom : shared.customs) {
    if (strcmp(custom.code, layer.node->custom_code) != 0) continue;
    layer.definition = custom.definition, layer.context = custom.context;
    return true;
  }
  if ((layer.definition = find_stock_custom(layer.node->custom_code))) return true;
  return error.unsupported(
      "no kernel is registered for this custom operator, and the package has none for this device");
}

bool check_arity(const Layer& layer, Error& error) {
  const Operator& op = *layer.definition;
  if (layer.inputs.size < size_t(op.fewest_inputs) || layer.inputs.size > size_t(op.most_inputs)) {
    return error.invalid("it cannot take %zu inputs", layer.inputs.size);
  }
  if (op.outputs != Operator::kAny && layer.outputs.size != size_t(op.outputs)) {
    return error.invalid("it has %zu outputs, not %d", layer.outputs.size, op.outputs);
  }
  for (int k = 0; k < op.fewest_inputs; ++k) {
    if (!layer.inputs[k]) return error.invalid("its input %d cannot be omitted", k);
  }
  return true;
}

uint64_t total_bytes(Span<Tensor*> tensors) {
  uint64_t total = 0;
  for (const Tensor* tensor : tensors) total += tensor ? tensor->bytes() : 0;
  return total;
}

bool is_foldable(const Layer& layer, bool may_grow) {
  if (layer.is_impure) return false;
  if (layer.is_known || total_bytes(layer.outputs) == 0) return true;
  for (const Tensor* input : layer.inputs) {
    if (input && !input->is_constant()) return false;
  }
  return may_grow || total_bytes(layer.outputs) <= kFoldedGrowth * total_bytes(layer.inputs) + kSmallConstant;
}

bool fold(const Layer& layer, Heap& heap, Error& error) {
  const bool is_alias = layer.is_view && layer.input().is_constant();
  for (Tensor* output : layer.outputs) {
    output->storage = Storage::kConstant;
    if (!(output->memory = is_alias ? layer.input().memory : heap.bytes(output->bytes(), error))) return false;
    output->contents = {output->data<const uint8_t>(), size_t(output->bytes())};
  }
  if (is_alias || total_bytes(layer.outputs) == 0) return true;
  Heap temporary;
  void* const scratch = temporary.bytes(layer.scratch_bytes, error);
  return scratch && layer.definition->run(layer, scratch, error);
}

bool infer_layer(Program& program, Layer& layer, bool needs_constants, Error& error) {
  Heap& heap = program.shared.heap;
  if (!define(layer, program.shared, error) || !check_arity(layer, error)) return false;
  if (!layer.definition->infer(layer, heap, error)) return false;
  for (Tensor* output : layer.outputs) {
    if (!settle_shape(*output, error)) return false;
  }
  if (is_foldable(layer, needs_constants)) return fold(layer, heap, error);
  for (Tensor* input : layer.inputs) {
    if (input) ++input->users;
  }
  return program.layers.add(&layer, heap, error);
}

bool infer_graph(Program& program, const Graph& graph, Span<const Binding> bindings, Error& error) {
  Shared& shared = program.shared;
  program.tensors = shared.heap.array<Tensor>(graph.tensors.size, error);
  if (!program.tensors.data) return false;
  for (size_t k = 0; k < graph.tensors.size; ++k) {
    Tensor& tensor = program.tensors[k];
    static_cast<TensorInfo&>(tensor) = graph.tensors[k];
    tensor.index = int(k);
    if (tensor.storage != Storage::kComputed && !store(tensor, shared, error)) return false;
  }
  if (!look_up(graph.inputs, program, program.inputs, error) ||
      !look_up(graph.outputs, program, program.outputs, error)) {
    return false;
  }
  for (size_t k = 0; k < graph.inputs.size; ++k) {
    if (!bind(*program.inputs[k], bindings.empty() ? nullptr : &bindings[k], error)) return false;
  }
  bool needs_constants = false;
  for (const Node& node : graph.nodes) needs_constants |= has_shapes_from_data(node.op);
  for (const Node& node : graph.nodes) {
    Layer* const layer = shared.heap.make<Layer>(error);
    if (!layer) return false;
    layer->node = &node, layer->options = node.options;
    if (!look_up(node.inputs, program, layer->inputs, error) ||
        !look_up(node.outputs, program, layer->outputs, error)) {
      return false;
    }
    if (!infer_layer(program, *layer, needs_constants, error)) return blame(*layer, error);
  }
  for (Tensor* output : program.outputs) ++output->users;
  return true;
}

}  // namespace

void restore(Tensor& stored) {
  if (!stored.contents.empty()) {
    memcpy(stored.memory, stored.contents.data, stored.contents.size);
  } else if (size_of(stored.type) == 1 && stored.quantization.scales.size == 1) {
    memset(stored.memory, stored.quantization.zero_point(), size_t(stored.bytes()));
  } else {
    memset(stored.memory, 0, size_t(stored.bytes()));
  }
}

Program* infer_program(Shared& shared, int index, Span<const Binding> bindings, Error& error) {
  if (index < 0 || size_t(index) >= shared.model->graphs.size)
    return error.invalid("there is no subgraph %d", index), nullptr;
  const Graph& graph = shared.model->graphs[index];
  const size_t entries = 1 + graph.tensors.size + graph.nodes.size;
  if (shared.depth == kDeepestNesting || entries > shared.entries_left) {
    return error.invalid("the subgraphs call each other too often or too deeply"), nullptr;
  }
  if (bindings.size != graph.inputs.size && (shared.depth > 0 || !bindings.empty())) {
    return error.invalid("subgraph %d takes %zu inputs, not %zu", index, graph.inputs.size, bindings.size), nullptr;
  }
  shared.entries_left -= entries;
  Program* const program = shared.heap.make<Program>(error, shared);
  ++shared.depth;
  const bool inferred = program && infer_graph(*program, graph, bindings, error);
  --shared.depth;
  return inferred ? program : nullptr;
}

bool blame(const Layer& layer, Error& error) {
  const char* const name = layer.op() == Op::CUSTOM ? layer.node->custom_code : name_of(layer.op());
  const char* const result = layer.outputs.empty() ? "" : layer.output().name;
  return name ? error.within("%s '%s'", name, result) : error.within("operator code %d '%s'", int(layer.op()), result);
}

}  // namespace nnc::rt
