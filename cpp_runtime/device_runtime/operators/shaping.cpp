// Operators that read a shape, give the same elements another one, or fill one.
#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/walk.h"
#include "simd/scalar_math.h"

namespace nnc::rt {
namespace {

bool plan_reshape(Layer& layer, const Extents& extents, Heap& heap, Error& error) {
  const Shape& from = layer.input().shape;
  Shape& to = layer.output().shape;
  if (!extents.assign(to, error)) return false;
  if (to.elements() != from.elements()) return error.invalid("%s cannot become %s", from.text().chars, to.text().chars);
  Walk source;
  source.add(from.elements(), 0, 1);
  return plan_copy(layer, source, heap, error);
}

// The operand wins if it is a vector. Old files have only the option, where [0] stands for a scalar.
bool infer_reshape(Layer& layer, Heap& heap, Error& error) {
  const Span<const int32_t> dims = layer.options.dims;
  Tensor option;
  option.type = Type::kInt32, option.storage = Storage::kConstant, option.memory = const_cast<int32_t*>(dims.data);
  option.shape = {1, {dims.size == 1 && dims[0] == 0 ? 0 : int32_t(smaller<size_t>(dims.size, INT32_MAX))}};
  const Tensor* const operand = layer.optional(1);
  const Integers wanted(operand && (operand->shape.rank == 1 || !dims.data) ? *operand : option);
  if (!wanted.require_constant("shape", error)) return false;

  int free_axis = 0;
  while (free_axis < wanted.size() && wanted[free_axis] != -1) ++free_axis;
  const auto with_free = [&](int extent) {
    Extents extents;
    for (int axis = 0; axis < wanted.size(); ++axis) extents.add(axis == free_axis ? extent : wanted[axis]);
    return extents;
  };
  Shape others;
  return with_free(1).assign(others, error) &&
         plan_reshape(layer, with_free(layer.input().elements() / larger(others.elements(), 1)), heap, error);
}

bool infer_squeeze(Layer& layer, Heap& heap, Error& error) {
  const Shape& shape = layer.input().shape;
  unsigned dropped = layer.options.dims.empty() ? ~0u : 0;
  for (int axis : layer.options.dims) {
    if (!find_axis(axis, shape.rank, axis, error)) return false;
    if (shape[axis] != 1) return error.invalid("axis %d of %s is not of extent 1", axis, shape.text().chars);
    dropped |= 1u << axis;
  }
  Extents extents;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] != 1 || !(dropped >> axis & 1)) extents.add(shape[axis]);
  }
  return plan_reshape(layer, extents, heap, error);
}

bool infer_expand(Layer& layer, Heap& heap, Error& error) {
  const Shape& shape = layer.input().shape;
  int axis;
  return read_axis(layer.input(1), shape.rank + 1, axis, error) &&
         plan_reshape(layer, Extents().add(shape, 0, axis).add(1).add(shape, axis, shape.rank), heap, error);
}

// The result is known, and is these numbers.
bool plan_extents(Layer& layer, const Shape& numbers, Heap& heap, Error& error) {
  layer.is_known = true;
  layer.output().shape = layer.op() == Op::RANK ? Shape() : Shape{1, {numbers.rank}};
  return Integers(layer.output()).require("result", error) && (layer.context = heap.make<Shape>(error, numbers));
}

bool run_extents(const Layer& layer, void*, Error&) {
  Shape& numbers = *static_cast<Shape*>(layer.context);
  Results(layer).convert(0, numbers.rank, {numbers.dims, Type::kInt32}, 0);
  return true;
}

bool infer_shape(Layer& layer, Heap& heap, Error& error) {
  const Shape& shape = layer.input().shape;
  return plan_extents(layer, layer.op() == Op::RANK ? Shape{1, {shape.rank}} : shape, heap, error);
}

bool infer_broadcast_args(Layer& layer, Heap& heap, Error& error) {
  Shape a, b;
  return read_shape(layer.input(0), a, error) && read_shape(layer.input(1), b, error) && broadcast(a, b, error) &&
         plan_extents(layer, a, heap, error);
}

bool infer_fill(Layer& layer, Heap&, Error& error) {
  return require_scalar(layer.input(1), "value", error) && require_same_grid(layer.output(), layer.input(1), error) &&
         read_shape(layer.input(0), layer.output().shape, error);
}

bool run_fill(const Layer& layer, void*, Error&) {
  const Tensor& y = layer.output();
  fill(y.data(), layer.input(1).data(), size_of(y.type), y.elements());
  return true;
}

bool infer_zeros(Layer& layer, Heap&, Error& error) {
  layer.is_known = true, layer.output().shape = layer.input().shape;
  return require_kind(layer.output(), kAnyKind, error);
}

bool run_zeros(const Layer& layer, void*, Error&) {
  fill_with_zeros(layer.output());
  return true;
}

bool infer_range(Layer& layer, Heap&, Error& error) {
  for (const Tensor* x : layer.inputs) {
    if (!require_scalar(*x, "range", error) || !require_constant(*x, "range", error) ||
        !require_kind(*x, kNumbers, error) || !require_like(*x, layer.output(), error)) {
      return false;
    }
  }
  double steps = 0;
  in_domain<float>(layer.input(), [&](auto zero) {
    const auto at = [&](int k) { return Numbers(layer.input(k)).at<decltype(zero)>(0); };
    const auto distance = scalar::sub(at(1), at(0));
    steps = kIsFloat<decltype(zero)> ? double(scalar::div(distance, at(2))) : double(distance) / double(at(2));
  });
  if (!(steps >= 0)) return error.invalid("its steps do not lead from its start to its limit");
  return Extents().add(cast<int64_t>(scalar::ceil(steps))).assign(layer.output().shape, error);
}

// LiteRT adds the steps up one by one, which rounds differently from multiplying.
bool run_range(const Layer& layer, void*, Error&) {
  const Results results(layer);
  in_domain<float>(layer.input(), [&](auto zero) {
    auto value = Numbers(layer.input(0)).at<decltype(zero)>(0), step = Numbers(layer.input(2)).at<decltype(zero)>(0);
    for (int k = 0; k < layer.output().shape[0]; ++k, value = scalar::add(value, step)) results.write(k, 1, &value);
  });
  return true;
}

constexpr Operator kOperators[] = {
    {Op::BROADCAST_ARGS, 2, 2, 1, infer_broadcast_args, run_extents},
    {Op::EXPAND_DIMS, 2, 2, 1, infer_expand, run_copy},
    {Op::FILL, 2, 2, 1, infer_fill, run_fill},
    {Op::RANGE, 3, 3, 1, infer_range, run_range},
    {Op::RANK, 1, 1, 1, infer_shape, run_extents},
    {Op::RESHAPE, 1, 2, 1, infer_reshape, run_copy},
    {Op::SHAPE, 1, 1, 1, infer_shape, run_extents},
    {Op::SQUEEZE, 1, 1, 1, infer_squeeze, run_copy},
    {Op::ZEROS_LIKE, 1, 1, 1, infer_zeros, run_zeros},
};

}  // namespace

const Family kShaping = kOperators;

}  // namespace nnc::rt
