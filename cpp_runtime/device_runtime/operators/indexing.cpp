// Operators that read or write at indices which another tensor holds.
#include "operators/checks.h"
#include "operators/families.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

// A negative index counts from the end, as in nnc's Gather.
bool find_index(int64_t given, int extent, size_t& index, Error& error) {
  if (given < -extent || given >= extent) {
    return error.invalid("the index %lld is out of range for an axis of %d", (long long)given, extent);
  }
  index = size_t(given < 0 ? given + extent : given);
  return true;
}

bool require_table(const Layer& layer, Error& error) {
  return (kind_of(layer.input()) || require_kind(layer.input(), kAnyKind, error)) &&
         require_type(layer.output(), layer.input().type, error) && Integers(layer.input(1)).require("indices", error);
}

bool misfit(const Layer& layer, Error& error) {
  return error.invalid("%s cannot index %s", layer.input(1).shape.text().chars, layer.input().shape.text().chars);
}

bool infer_gather(Layer& layer, Heap&, Error& error) {
  const Shape &table = layer.input(0).shape, &indices = layer.input(1).shape;
  int &axis = layer.options.axis, &batch = layer.options.batch_dims;
  if (!require_table(layer, error) || !find_axis(axis, table.rank, axis, error)) return false;
  if (batch < 0) batch += indices.rank;
  if (batch < 0 || batch > smaller(axis, indices.rank) || memcmp(table.dims, indices.dims, batch * sizeof(int32_t))) {
    return misfit(layer, error);
  }
  return Extents()
      .add(table, 0, axis)
      .add(indices, batch, indices.rank)
      .add(table, axis + 1, table.rank)
      .assign(layer.output().shape, error);
}

bool run_gather(const Layer& layer, void*, Error& error) {
  const Tensor& x = layer.input();
  const Integers indices(layer.input(1));
  const Lines lines(x.shape, layer.options.axis);
  const int batches = x.shape.product(0, layer.options.batch_dims);
  const int picks = indices.size() / batches, tables = lines.outer / batches;
  const size_t size = size_of(x.type), row = lines.inner * size;
  for (int k = 0; k < indices.size(); ++k) {
    size_t index = 0;
    if (!find_index(indices[k], lines.extent, index, error)) return false;
    const size_t first = k / picks * tables;
    copy_plane(layer.output().data<char>() + (first * picks + k % picks) * row,
               x.data<char>() + (first * lines.extent + index) * row, size,
               {tables, {picks * lines.inner, lines.extent * lines.inner}}, {lines.inner, {1, 1}});
  }
  return true;
}

bool infer_gather_nd(Layer& layer, Heap&, Error& error) {
  const Shape &table = layer.input(0).shape, &indices = layer.input(1).shape;
  if (!require_table(layer, error)) return false;
  if (indices.rank == 0 || indices.last() < 1 || indices.last() > table.rank) return misfit(layer, error);
  return Extents()
      .add(indices, 0, indices.rank - 1)
      .add(table, indices.last(), table.rank)
      .assign(layer.output().shape, error);
}

bool run_gather_nd(const Layer& layer, void*, Error& error) {
  const Tensor& x = layer.input();
  const Integers indices(layer.input(1));
  const int depth = layer.input(1).shape.last();
  const size_t row = stride_of(x.shape, depth - 1) * size_of(x.type);
  for (int k = 0; k < indices.size() / depth; ++k) {
    size_t place = 0, index = 0;
    for (int axis = 0; axis < depth; place = place * x.shape[axis++] + index) {
      if (!find_index(indices[k * depth + axis], x.shape[axis], index, error)) return false;
    }
    memcpy(layer.output().data<char>() + k * row, x.data<char>() + place * row, row);
  }
  return true;
}

bool infer_one_hot(Layer& layer, Heap&, Error& error) {
  const Shape& in = layer.input().shape;
  const Integers depth(layer.input(1));
  int& axis = layer.options.axis;
  for (size_t k = 2; k < 4; ++k) {
    if (!require_scalar(layer.input(k), "value", error) || !require_same_grid(layer.input(k), layer.output(), error)) {
      return false;
    }
  }
  return Integers(layer.input()).require("indices", error) && depth.require_constant("depth", error, 1) &&
         find_axis(axis, in.rank + 1, axis, error) &&
         Extents().add(in, 0, axis).add(depth[0]).add(in, axis, in.rank).assign(layer.output().shape, error);
}

bool run_one_hot(const Layer& layer, void*, Error&) {
  const Tensor& y = layer.output();
  const Integers indices(layer.input());
  const Lines lines(y.shape, layer.options.axis);
  const size_t size = size_of(y.type);
  fill(y.data(), layer.input(3).data(), size, y.elements());
  for (int line = 0; line < lines.count(); ++line) {
    if (const int64_t hot = indices[line]; hot >= 0 && hot < lines.extent) {
      memcpy(y.data<char>() + (lines.first(line) + hot * lines.inner) * size, layer.input(2).data(), size);
    }
  }
  return true;
}

bool infer_reverse_sequence(Layer& layer, Heap&, Error& error) {
  const Shape& shape = layer.output().shape = layer.input().shape;
  int &steps = layer.options.axis, &batch = layer.options.batch_dims;
  if (!require_same_grid(layer.output(), layer.input(), error) || !find_axis(steps, shape.rank, steps, error) ||
      !find_axis(batch, shape.rank, batch, error)) {
    return false;
  }
  if (steps == batch) return error.invalid("its sequences and its batch cannot both lie along axis %d", steps);
  return Integers(layer.input(1)).require("lengths", error, shape[batch]);
}

bool run_reverse_sequence(const Layer& layer, void*, Error& error) {
  const Tensor& x = layer.input();
  const Integers lengths(layer.input(1));
  const int steps = layer.options.axis, batch = layer.options.batch_dims;
  memcpy(layer.output().data(), x.data(), size_t(x.bytes()));
  for (int k = 0; k < lengths.size(); ++k) {
    if (lengths[k] < 0 || lengths[k] > x.shape[steps]) {
      return error.invalid("the length %lld does not fit %d steps", (long long)lengths[k], x.shape[steps]);
    }
    Walk walk;
    walk.origins[0] = k * stride_of(x.shape, batch);
    walk.origins[1] = walk.origins[0] + int(lengths[k] - 1) * stride_of(x.shape, steps);
    for (int axis = 0; axis < x.shape.rank; ++axis) {
      const int stride = stride_of(x.shape, axis);
      axis == steps ? walk.add(int(lengths[k]), stride, -stride)
                    : walk.add(axis == batch ? 1 : x.shape[axis], stride, stride);
    }
    copy(layer.output().data(), x.data(), size_of(x.type), walk);
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::GATHER, 2, 2, 1, infer_gather, run_gather},
    {Op::GATHER_ND, 2, 2, 1, infer_gather_nd, run_gather_nd},
    {Op::ONE_HOT, 4, 4, 1, infer_one_hot, run_one_hot},
    {Op::REVERSE_SEQUENCE, 2, 2, 1, infer_reverse_sequence, run_reverse_sequence},
};

}  // namespace

const Family kIndexing = kOperators;

}  // namespace nnc::rt
