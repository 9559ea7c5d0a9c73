#include "nnapi/builder.h"

#include "nnapi/object.h"
#include "plan/plan.h"

namespace nnc::rt::nnapi {

int32_t Builder::add(const TensorInfo& tensor) {
  return tensors_.add(tensor, heap_, error_) ? int32_t(tensors_.size - 1) : kOmitted;
}

void Builder::add(Op op, IntList inputs, IntList outputs, const Options& options) {
  Node node;
  node.op = op, node.options = options;
  node.inputs = copy(inputs.data, inputs.size, heap_, error_);
  node.outputs = copy(outputs.data, outputs.size, heap_, error_);
  node.options.dims = copy(options.dims.data, options.dims.size, heap_, error_);
  nodes_.add(node, heap_, error_);
}

int32_t Builder::add_input(const TensorInfo& tensor) {
  const int32_t index = add(tensor);
  inputs_.add(index, heap_, error_);
  return index;
}

int32_t Builder::like(int32_t source) {
  TensorInfo tensor = info(source);
  tensor.storage = Storage::kComputed, tensor.contents = {};
  return add(tensor);
}

int32_t Builder::like(int32_t source, Type type) {
  TensorInfo tensor;
  tensor.name = info(source).name, tensor.type = type;
  return add(tensor);
}

int32_t Builder::constant(Type type, const Shape& shape, const void* contents) {
  TensorInfo tensor;
  tensor.type = type, tensor.storage = Storage::kConstant, tensor.shape = shape;
  tensor.contents = copy(static_cast<const uint8_t*>(contents), size_t(tensor.bytes()), heap_, error_);
  return add(tensor);
}

int32_t Builder::scalar(Type type, const void* value) { return constant(type, {}, value); }

int32_t Builder::vector(IntList values) { return constant(Type::kInt32, {1, {int32_t(values.size)}}, values.data); }

int32_t Builder::apply(Op op, IntList inputs, const Options& options) {
  const int32_t result = like(inputs[0]);
  add(op, inputs, {{result}}, options);
  return result;
}

int32_t Builder::convert(Op op, int32_t source, Type type) {
  const int32_t result = like(source, type);
  add(op, {{source}}, {{result}});
  return result;
}

TensorInfo Builder::infer(int32_t tensor) {
  Graph so_far = graph({&tensor, 1});
  const Model model = {{&so_far, 1}};
  Plan plan;
  if (error_.kind() || !plan.infer(model, {}, {}, error_)) return {};
  TensorInfo found = *plan.outputs()[0];
  void* const kept = heap_.bytes(found.contents.size, error_);
  if (!kept) return {};
  copy_bytes(kept, found.contents.data, found.contents.size);
  found.contents.data = static_cast<const uint8_t*>(kept);
  return found;
}

}  // namespace nnc::rt::nnapi
