// Joining tensors along an axis, and splitting one. Inferring a layer makes `options.axis` that axis of the whole.
#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

bool is_copied(const Layer& layer, const Tensor& part) {
  return layer.options.activation == Activation::kNone &&
         (!has_scale(part) || part.quantization == layer.output().quantization);
}

bool infer_join(Layer& layer, Heap&, Error& error) {
  const Shape& first = layer.input().shape;
  const bool adds_axis = layer.op() == Op::PACK;
  int& axis = layer.options.axis;
  if (!require_all_inputs(layer, error) || !require_clamp(layer, error) ||
      !find_axis(axis, first.rank + adds_axis, axis, error)) {
    return false;
  }
  int64_t extent = 0;
  for (const Tensor* part : layer.inputs) {
    if (!require_like(*part, layer.output(), error)) return false;
    Shape expected = first;
    if (!adds_axis) expected[axis] = part->shape[axis];
    if (part->shape != expected) {
      return error.invalid("it cannot join %s and %s along axis %d", first.text().chars, part->shape.text().chars,
                           axis);
    }
    extent += adds_axis ? 1 : part->shape[axis];
  }
  layer.is_view = layer.inputs.size == 1 && is_copied(layer, layer.input());
  return Extents()
      .add(first, 0, axis)
      .add(extent)
      .add(first, axis + !adds_axis, first.rank)
      .assign(layer.output().shape, error);
}

bool run_join(const Layer& layer, void*, Error&) {
  const Tensor& y = layer.output();
  const size_t size = size_of(y.type);
  const int rows = y.shape.product(0, layer.options.axis), width = y.elements() / rows;
  int left = 0;
  for (const Tensor* part : layer.inputs) {
    const int own = part->elements() / rows;
    if (is_copied(layer, *part)) {
      copy_plane(y.data<char>() + left * size, part->data(), size, {rows, {width, own}}, {own, {1, 1}});
    } else {
      const Results results(layer);
      const Numbers from(*part);
      for (int row = 0; row < rows; ++row) results.convert(row * width + left, own, from, row * own);
    }
    left += own;
  }
  return true;
}

const Tensor& whole_of(const Layer& layer) { return layer.input(layer.op() == Op::SPLIT); }

// One of SPLIT_V's sizes may be -1, which takes what the others leave.
bool infer_split(Layer& layer, Heap&, Error& error) {
  const Tensor& x = whole_of(layer);
  const Op op = layer.op();
  const int count = int(layer.outputs.size);
  int& axis = layer.options.axis;
  if (op == Op::UNPACK ? !find_axis(axis, x.shape.rank, axis, error)
                       : !read_axis(layer.input(op == Op::SPLIT ? 0 : 2), x.shape.rank, axis, error)) {
    return false;
  }
  const Integers sizes(layer.input(op == Op::SPLIT_V));
  if (op == Op::SPLIT_V && !sizes.require_constant("sizes", error, count)) return false;
  if (!kind_of(x)) return require_kind(x, kAnyKind, error);
  int64_t rest = x.shape[axis], taken = 0;
  for (int k = 0; k < count && op == Op::SPLIT_V; ++k) rest -= larger<int64_t>(sizes[k], 0);
  for (int k = 0; k < count; ++k) {
    int64_t size = op == Op::UNPACK ? 1 : op == Op::SPLIT ? x.shape[axis] / count : sizes[k];
    if (size == -1) size = rest, rest = -1;
    Extents extents;
    extents.add(x.shape, 0, axis);
    if (op != Op::UNPACK) extents.add(size);
    if (!require_type(layer.output(k), x.type, error) ||
        !extents.add(x.shape, axis + 1, x.shape.rank).assign(layer.output(k).shape, error)) {
      return false;
    }
    taken += size;
  }
  return taken == x.shape[axis] ||
         error.invalid("its %d parts do not make up axis %d of %s", count, axis, x.shape.text().chars);
}

bool run_split(const Layer& layer, void*, Error&) {
  const Tensor& x = whole_of(layer);
  const size_t size = size_of(x.type);
  const int rows = x.shape.product(0, layer.options.axis), width = x.elements() / rows;
  int left = 0;
  for (const Tensor* part : layer.outputs) {
    const int own = part->elements() / rows;
    copy_plane(part->data(), x.data<char>() + left * size, size, {rows, {own, width}}, {own, {1, 1}});
    left += own;
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::CONCATENATION, 1, Operator::kAny, 1, infer_join, run_join},
    {Op::PACK, 1, Operator::kAny, 1, infer_join, run_join},
    {Op::SPLIT, 2, 2, Operator::kAny, infer_split, run_split},
    {Op::SPLIT_V, 3, 3, Operator::kAny, infer_split, run_split},
    {Op::UNPACK, 1, 1, Operator::kAny, infer_split, run_split},
};

}  // namespace

const Family kJoining = kOperators;

}  // namespace nnc::rt
