// Operators that reorder or repeat elements. Each is one strided copy of the stored bytes.
#include "operators/checks.h"
#include "operators/families.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

bool infer_transpose(Layer& layer, Heap& heap, Error& error) {
  const Shape& in = layer.input().shape;
  Shape& out = layer.output().shape = in;
  const Integers order(layer.input(1));
  if (!order.require_constant("permutation", error, in.rank)) return false;
  Walk source;
  unsigned seen = 0;
  for (int k = 0, axis; k < in.rank; ++k, seen |= 1u << axis) {
    if (!find_axis(order[k], in.rank, axis, error)) return false;
    if (seen >> axis & 1) return error.invalid("its permutation has axis %d twice", axis);
    source.add(out[k] = in[axis], 0, stride_of(in, axis));
  }
  return plan_copy(layer, source, heap, error);
}

bool infer_broadcast(Layer& layer, Heap& heap, Error& error) {
  const Shape& in = layer.input().shape;
  Shape &out = layer.output().shape, both = in;
  if (!read_shape(layer.input(1), out, error) || !broadcast(both, out, error)) return false;
  if (both != out) return error.invalid("%s does not broadcast to %s", in.text().chars, out.text().chars);
  Walk source;
  for (int axis = 0; axis < out.rank; ++axis) source.add(out[axis], 0, broadcast_stride(in, axis, out.rank));
  return plan_copy(layer, source, heap, error);
}

bool infer_tile(Layer& layer, Heap& heap, Error& error) {
  const Shape& in = layer.input().shape;
  const Integers repeats(layer.input(1));
  if (!repeats.require_constant("repeat counts", error, in.rank)) return false;
  Extents extents;
  for (int axis = 0; axis < in.rank; ++axis) extents.add(repeats[axis] < 0 ? -1 : repeats[axis] * in[axis]);
  if (!extents.assign(layer.output().shape, error)) return false;
  Walk source;
  for (int axis = 0; axis < in.rank && layer.output().elements(); ++axis) {
    source.add(int(repeats[axis]), 0, 0);
    source.add(in[axis], 0, stride_of(in, axis));
  }
  return plan_copy(layer, source, heap, error);
}

bool infer_reverse(Layer& layer, Heap& heap, Error& error) {
  const Shape& shape = layer.output().shape = layer.input().shape;
  unsigned axes;
  if (!read_axes(layer.input(1), shape.rank, axes, error)) return false;
  Walk source;
  for (int axis = 0; axis < shape.rank && shape.elements(); ++axis) {
    const int stride = stride_of(shape, axis), is_reversed = axes >> axis & 1;
    source.origins[1] += is_reversed * (shape[axis] - 1) * stride;
    source.add(shape[axis], 0, is_reversed ? -stride : stride);
  }
  return plan_copy(layer, source, heap, error);
}

// Either way, it swaps the rows of a block with the blocks of a row.
bool infer_blocks(Layer& layer, Heap& heap, Error& error) {
  const Tensor& x = layer.input();
  Tensor& y = layer.output();
  if (!require_rank(x, 4, error) || !require_same_grid(y, x, error)) return false;
  const bool to_depth = layer.op() == Op::SPACE_TO_DEPTH;
  const int64_t block = layer.options.block_size, area = block * block;
  const Shape& in = x.shape;
  if (block < 1 || area > INT32_MAX || (to_depth ? in[1] % block || in[2] % block : in[3] % area)) {
    return error.invalid("blocks of %d do not divide %s", int(block), in.text().chars);
  }
  Extents extents;
  to_depth ? extents.add(in[0]).add(in[1] / block).add(in[2] / block).add(in[3] * area)
           : extents.add(in[0]).add(in[1] * block).add(in[2] * block).add(in[3] / area);
  if (!extents.assign(y.shape, error)) return false;
  Walk source;
  if (y.elements()) {
    const Shape& deep = to_depth ? y.shape : in;
    const int run = deep[3] / int(block), first = to_depth ? deep[2] : int(block),
              second = to_depth ? int(block) : deep[2];
    source.add(deep[0] * deep[1], 0, deep[2] * deep[3]);
    source.add(first, 0, run);
    source.add(second, 0, first * run);
    source.add(run, 0, 1);
  }
  return plan_copy(layer, source, heap, error);
}

constexpr Operator kOperators[] = {
    {Op::BROADCAST_TO, 2, 2, 1, infer_broadcast, run_copy},
    {Op::DEPTH_TO_SPACE, 1, 1, 1, infer_blocks, run_copy},
    {Op::REVERSE_V2, 2, 2, 1, infer_reverse, run_copy},
    {Op::SPACE_TO_DEPTH, 1, 1, 1, infer_blocks, run_copy},
    {Op::TILE, 2, 2, 1, infer_tile, run_copy},
    {Op::TRANSPOSE, 2, 2, 1, infer_transpose, run_copy},
};

}  // namespace

const Family kMoves = kOperators;

}  // namespace nnc::rt
