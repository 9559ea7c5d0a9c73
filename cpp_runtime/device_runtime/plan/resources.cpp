// Resource variables. A handle is a constant, the variable's index, so every access is resolved before the run.
#include "plan/control.h"

namespace nnc::rt {
namespace {

bool infer_handle(Layer& layer, Heap& heap, Error& error) {
  List<Resource>& resources = static_cast<Shared*>(layer.context)->resources;
  const Resource wanted = {layer.options.container, layer.options.shared_name, nullptr};
  int32_t index = 0;
  for (const Resource& each : resources) {
    if (!strcmp(each.container, wanted.container) && !strcmp(each.name, wanted.name)) break;
    ++index;
  }
  if (layer.output().type != Type::kResource) return error.invalid("its output is not a resource");
  if (size_t(index) == resources.size && !resources.add(wanted, heap, error)) return false;
  layer.output().shape = {};
  layer.is_known = true;
  return (layer.context = heap.make<int32_t>(error, index));
}

bool run_handle(const Layer& layer, void*, Error&) {
  *layer.output().data<int32_t>() = *static_cast<const int32_t*>(layer.context);
  return true;
}

Resource* resource_of(const Layer& layer, Error& error) {
  const Span<Resource> resources = static_cast<Shared*>(layer.context)->resources;
  const Tensor& handle = layer.input();
  if (handle.type == Type::kResource && handle.is_constant() && handle.elements() == 1) {
    const uint32_t index = *handle.data<uint32_t>();
    if (index < resources.size) return &resources[index];
  }
  return error.unsupported("'%s' is not the handle of one known variable", handle.name), nullptr;
}

bool infer_assign(Layer& layer, Heap& heap, Error& error) {
  Resource* const resource = resource_of(layer, error);
  if (!resource) return false;
  const Tensor& given = layer.input(1);
  if (!resource->value) {
    Tensor* const value = resource->value = heap.make<Tensor>(error);
    if (!value || !(value->memory = heap.bytes(given.bytes(), error))) return false;
    value->type = given.type, value->shape = given.shape, value->storage = Storage::kVariable;
    if (!static_cast<Shared*>(layer.context)->variables.add(value, heap, error)) return false;
  }
  layer.context = resource->value, layer.is_impure = true;
  return (resource->value->type == given.type && resource->value->shape == given.shape) ||
         error.unsupported("it changes the type or the shape of the variable '%s'", resource->name);
}

bool run_assign(const Layer& layer, void*, Error&) {
  copy_bytes(static_cast<const Tensor*>(layer.context)->memory, layer.input(1).data(), layer.input(1).bytes());
  return true;
}

bool infer_read(Layer& layer, Heap&, Error& error) {
  const Resource* const resource = resource_of(layer, error);
  if (!resource) return false;
  if (!resource->value) return error.invalid("the variable '%s' is read before it is assigned", resource->name);
  layer.context = resource->value, layer.is_impure = true;
  layer.output().shape = resource->value->shape;
  return layer.output().type == resource->value->type || error.invalid("'%s' has another type", resource->name);
}

bool run_read(const Layer& layer, void*, Error&) {
  copy_bytes(layer.output().data(), static_cast<const Tensor*>(layer.context)->memory, layer.output().bytes());
  return true;
}

constexpr Operator kOperators[] = {
    {Op::VAR_HANDLE, 0, 0, 1, infer_handle, run_handle},
    {Op::ASSIGN_VARIABLE, 2, 2, 0, infer_assign, run_assign},
    {Op::READ_VARIABLE, 1, 1, 1, infer_read, run_read},
};

}  // namespace

Span<const Operator> resource_operators() { return kOperators; }

}  // namespace nnc::rt
