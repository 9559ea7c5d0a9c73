#include "operators/floats.h"

namespace nnc::rt {
namespace {

bool require_float32(const Tensor& x, const char* what, Error& error) {
  return x.type == Type::kFloat32 ||
         error.unsupported("the runtime has it only in float32, but %s '%s' is %s", what, x.name, name_of(x.type));
}

}  // namespace

bool require_floats(const Tensor& x, int rank, const char* what, Error& error) {
  return require_float32(x, what, error) && require_rank(x, rank, error);
}

bool require_floats(const Tensor* x, const Shape& shape, const char* what, Error& error) {
  if (!x) return error.invalid("%s cannot be omitted here", what);
  return require_float32(*x, what, error) && require_shape(*x, shape, what, error);
}

bool require_shape(const Tensor& x, const Shape& shape, const char* what, Error& error) {
  return x.shape == shape ||
         error.invalid("%s '%s' has the shape %s, not %s", what, x.name, x.shape.text().chars, shape.text().chars);
}

bool require_parameters(const Layer& layer, size_t first, const char* types, Error& error) {
  for (size_t k = 0; types[k]; ++k) {
    const Tensor& x = layer.input(first + k);
    const Type type = types[k] == 'i' ? Type::kInt32 : types[k] == 'f' ? Type::kFloat32 : Type::kBool;
    if (!require_type(x, type, error) || !require_scalar(x, "a parameter", error)) return false;
    if (!require_constant(x, "a parameter", error)) return false;
  }
  return true;
}

bool set_output(Layer& layer, size_t k, Type type, const Shape& shape, Error& error) {
  layer.output(k).shape = shape;
  return require_type(layer.output(k), type, error);
}

}  // namespace nnc::rt
