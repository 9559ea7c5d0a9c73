#include "operators/checks.h"

namespace nnc::rt {

bool is_float(Type type) { return type == Type::kFloat32 || type == Type::kFloat16 || type == Type::kFloat64; }
bool is_byte(Type type) { return type == Type::kInt8 || type == Type::kUint8; }

bool has_scale(const TensorInfo& x) {
  if (!x.is_quantized() || !(is_byte(x.type) || x.type == Type::kInt16 || x.type == Type::kUint16)) return false;
  return x.quantization.scales.size > 1 || x.quantization.scale() > 0;
}

Kinds kind_of(const TensorInfo& x) {
  if (is_float(x.type) || has_scale(x)) return kReals;
  return x.type == Type::kBool ? kBools : x.type == Type::kResource ? 0 : kIntegers;
}

bool require_kind(const TensorInfo& x, Kinds kinds, Error& error) {
  if (!(kind_of(x) & kinds)) {
    const char* const detail = has_scale(x) ? " with a scale" : kind_of(x) == kIntegers ? " without a scale" : "";
    return error.unsupported("it is not defined on '%s', which is %s%s", x.name, name_of(x.type), detail);
  }
  return !has_scale(x) || x.quantization.scales.size == 1 ||
         error.unsupported("'%s' has a scale for each channel, which only weights may have", x.name);
}

bool require_like(const TensorInfo& x, const TensorInfo& model, Error& error) {
  if (!require_type(x, model.type, error)) return false;
  if (has_scale(x) != has_scale(model))
    return error.invalid("only one of '%s' and '%s' has a scale", x.name, model.name);
  return require_kind(x, kAnyKind, error) && require_kind(model, kAnyKind, error);
}

bool require_same_grid(const TensorInfo& x, const TensorInfo& model, Error& error) {
  if (!require_like(x, model, error)) return false;
  return !has_scale(x) || x.quantization == model.quantization ||
         error.unsupported("'%s' must have the scale and the zero point of '%s'", x.name, model.name);
}

bool require_type(const TensorInfo& x, Type type, Error& error) {
  return x.type == type || error.invalid("'%s' must be %s, not %s", x.name, name_of(type), name_of(x.type));
}

bool require_rank(const TensorInfo& x, int rank, Error& error) {
  return x.shape.rank == rank || error.invalid("'%s' %s must have %d axes", x.name, x.shape.text().chars, rank);
}

bool require_scalar(const TensorInfo& x, const char* what, Error& error) {
  return x.elements() == 1 || error.invalid("its %s '%s' must have one element", what, x.name);
}

bool require_constant(const TensorInfo& x, const char* what, Error& error) {
  return x.is_constant() ||
         error.unsupported("its %s '%s' must be constant, since a shape depends on it", what, x.name);
}

bool require_all_inputs(const Layer& layer, Error& error) {
  for (const Tensor* x : layer.inputs) {
    if (!x) return error.invalid("none of its inputs may be omitted");
  }
  return true;
}

bool require_clamp(const Layer& layer, Error& error) {
  const Activation activation = layer.options.activation;
  return (activation >= Activation::kNone && activation <= Activation::kRelu6) ||
         error.unsupported("its fused activation %d is not RELU, RELU_N1_TO_1 or RELU6", int(activation));
}

bool find_axis(int64_t given, int rank, int& axis, Error& error) {
  if (given < -rank || given >= rank) return error.invalid("%lld is not one of %d axes", (long long)given, rank);
  axis = int(given < 0 ? given + rank : given);
  return true;
}

bool read_axis(const Tensor& operand, int rank, int& axis, Error& error) {
  const Integers given(operand);
  return given.require_constant("axis", error, 1) && find_axis(given[0], rank, axis, error);
}

bool read_axes(const Tensor& operand, int rank, unsigned& axes, Error& error) {
  const Integers given(operand);
  if (!given.require_constant("axes", error)) return false;
  axes = 0;
  for (int k = 0, axis = 0; k < given.size() && rank > 0; ++k) {
    if (!find_axis(given[k], rank, axis, error)) return false;
    axes |= 1u << axis;
  }
  return true;
}

bool Integers::require(const char* what, Error& error, int count) const {
  if (tensor_.type != Type::kInt32 && tensor_.type != Type::kInt64) {
    return error.invalid("its %s '%s' must be int32 or int64, not %s", what, tensor_.name, name_of(tensor_.type));
  }
  return count == kAnyCount || count == size() ||
         error.invalid("its %s '%s' must have %d element(s), not %d", what, tensor_.name, count, size());
}

bool Integers::require_constant(const char* what, Error& error, int count) const {
  return require(what, error, count) && rt::require_constant(tensor_, what, error);
}

int64_t Integers::operator[](int index) const {
  if (tensor_.type == Type::kInt32) return tensor_.data<int32_t>()[index];
  return larger<int64_t>(smaller(tensor_.data<int64_t>()[index], int64_t(INT32_MAX) + 1), INT32_MIN);
}

Extents& Extents::add(int64_t extent) {
  is_negative_ |= extent < 0;
  is_too_large_ |= extent > INT32_MAX;
  has_too_many_ |= shape_.rank == Shape::kMaxRank;
  if (!has_too_many_) shape_[shape_.rank++] = int32_t(extent);
  return *this;
}

Extents& Extents::add(const Shape& shape, int begin, int end) {
  for (int axis = begin; axis < end; ++axis) add(shape[axis]);
  return *this;
}

Extents& Extents::add(const Integers& extents) {
  for (int k = 0; k < extents.size() && !has_too_many_; ++k) add(extents[k]);
  return *this;
}

bool Extents::assign(Shape& shape, Error& error) const {
  if (has_too_many_) return error.unsupported("its result would have more than %d axes", Shape::kMaxRank);
  if (is_negative_) return error.invalid("its result would have a negative extent");
  if (is_too_large_ || !shape_.is_valid()) return error.unsupported("its result would have too many elements");
  shape = shape_;
  return true;
}

bool read_shape(const Tensor& operand, Shape& shape, Error& error) {
  const Integers extents(operand);
  return extents.require_constant("shape", error) && Extents().add(extents).assign(shape, error);
}

bool broadcast(Shape& shape, const Shape& other, Error& error) {
  Extents both;
  for (int back = larger(shape.rank, other.rank); back > 0; --back) {
    const int a = back > shape.rank ? 1 : shape[shape.rank - back],
              b = back > other.rank ? 1 : other[other.rank - back];
    if (a != b && a != 1 && b != 1) {
      return error.invalid("the shapes %s and %s do not broadcast", shape.text().chars, other.text().chars);
    }
    both.add(a == 1 ? b : a);
  }
  return both.assign(shape, error);
}

}  // namespace nnc::rt
