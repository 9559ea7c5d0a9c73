#include "graph/model.h"

namespace nnc::rt {
namespace {

bool holds(Type type, int32_t value) {
  const int bits = int(8 * size_of(type));
  if (type == Type::kUint8 || type == Type::kUint16) return value >= 0 && value < 1 << bits;
  return bits >= 32 || (value >= -(1 << (bits - 1)) && value < 1 << (bits - 1));
}

bool verify_quantization(const TensorInfo& tensor, Error& error) {
  const Quantization& grid = tensor.quantization;
  if (grid.scales.size != grid.zero_points.size) {
    return error.invalid("it has %zu scales, but %zu zero points", grid.scales.size, grid.zero_points.size);
  }
  for (const float scale : grid.scales) {
    // A channel of weights that are all zero may have the scale 0.
    const bool is_positive = scale > 0 || (scale == 0 && tensor.is_constant());
    if (!is_positive || __builtin_isinf(scale)) return error.invalid("its scale %g is not a positive number", scale);
  }
  for (const int32_t zero_point : grid.zero_points) {
    if (!holds(tensor.type, zero_point)) return error.invalid("its zero point %d is out of range", zero_point);
  }
  return true;
}

bool verify_tensor(const TensorInfo& tensor, Error& error) {
  if (!size_of(tensor.type)) return error.unsupported("the runtime has no element type %d", int(tensor.type));
  if (tensor.storage != Storage::kComputed) {
    if (!tensor.shape.is_valid()) return error.invalid("its shape %s is impossible", tensor.shape.text().chars);
    if (tensor.contents.size != tensor.bytes() && (tensor.is_constant() || !tensor.contents.empty())) {
      return error.invalid("it has %zu bytes, which is not %s of %s", tensor.contents.size, tensor.shape.text().chars,
                           name_of(tensor.type));
    }
  }
  return verify_quantization(tensor, error);
}

// Which tensors have a value so far.
struct Progress {
  const Graph& graph;
  Span<bool> written;
  Error& error;

  bool exists(int32_t index) const {
    return (index >= 0 && size_t(index) < written.size) || error.invalid("there is no tensor %d", index);
  }
  bool has_value(int32_t index) const { return written[index] || graph.tensors[index].storage != Storage::kComputed; }

  bool read(int32_t index) const {
    if (!exists(index)) return false;
    return has_value(index) || error.invalid("tensor %d '%s' is read before it has a value", index, name(index));
  }
  bool write(int32_t index) {
    if (!exists(index)) return false;
    if (has_value(index)) return error.invalid("tensor %d '%s' already has a value", index, name(index));
    return written[index] = true;
  }
  const char* name(int32_t index) const { return graph.tensors[index].name; }
};

bool verify_graph(const Graph& graph, Error& error) {
  for (size_t k = 0; k < graph.tensors.size; ++k) {
    if (!verify_tensor(graph.tensors[k], error)) return error.within("tensor %zu '%s'", k, graph.tensors[k].name);
  }
  Heap heap;
  Progress progress = {graph, heap.array<bool>(graph.tensors.size, error), error};
  if (!progress.written.data) return false;
  for (const int32_t input : graph.inputs) {
    if (!progress.write(input)) return error.within("the inputs");
  }
  for (size_t k = 0; k < graph.nodes.size; ++k) {
    for (const int32_t input : graph.nodes[k].inputs) {
      if (input != kOmitted && !progress.read(input)) return error.within("operator %zu", k);
    }
    for (const int32_t output : graph.nodes[k].outputs) {
      if (!progress.write(output)) return error.within("operator %zu", k);
    }
  }
  for (const int32_t output : graph.outputs) {
    if (!progress.read(output)) return error.within("the outputs");
  }
  return true;
}

}  // namespace

bool verify(const Model& model, Error& error) {
  if (model.graphs.empty()) return error.invalid("the model has no graph");
  for (size_t k = 0; k < model.graphs.size; ++k) {
    if (!verify_graph(model.graphs[k], error)) return k ? error.within("subgraph %zu", k) : false;
  }
  return true;
}

}  // namespace nnc::rt
