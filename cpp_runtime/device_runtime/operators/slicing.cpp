// Operators that take, or replace, a regular part of a tensor. Where it starts may depend on the data.
#include "operators/checks.h"
#include "operators/families.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

// Finds the part's shape and its elements. Without `knows_start` it may be anywhere.
using Locate = bool (*)(const Layer& layer, bool knows_start, Shape& part, Walk& source, Error& error);

// A size of -1 reaches to the end.
bool locate_slice(const Layer& layer, bool knows_start, Shape& part, Walk& source, Error& error) {
  const Shape& whole = layer.input().shape;
  part = whole;
  const Integers begin(layer.input(1)), size(layer.input(2));
  if (!begin.require("start", error, whole.rank) || !size.require_constant("size", error, whole.rank)) return false;
  for (int axis = 0; axis < whole.rank; ++axis) {
    if (size[axis] == -1 && !require_constant(layer.input(1), "start", error)) return false;
    const int64_t start = knows_start ? begin[axis] : 0, end = size[axis] == -1 ? whole[axis] : start + size[axis];
    if (start < 0 || end < start || end > whole[axis]) {
      return error.invalid("the slice %lld:%lld leaves axis %d of %s", (long long)start, (long long)end, axis,
                           whole.text().chars);
    }
    if (end > start) source.origins[1] += int(start) * stride_of(whole, axis);
    source.add(part[axis] = int(end - start), 0, stride_of(whole, axis));
  }
  return true;
}

struct Range {
  int64_t start, count, step;
};

// Python's start:stop:step. With `is_offset` the stop counts from the start.
Range range_of(const int64_t* start, const int64_t* stop, int64_t step, bool is_offset, int64_t extent) {
  const int64_t lowest = step < 0 ? -1 : 0, highest = lowest + extent;
  const auto held = [=](int64_t index) { return smaller(larger(index < 0 ? index + extent : index, lowest), highest); };
  const int64_t first = start ? held(*start) : step < 0 ? highest : lowest;
  const int64_t end = stop ? held(*stop + (is_offset ? first : 0)) : step < 0 ? lowest : highest;
  const int64_t distance = step < 0 ? first - end : end - first;
  return {first, distance > 0 ? (distance - 1) / (step < 0 ? -step : step) + 1 : 0, step};
}

// Bit k of a mask says what kind of subscript entry k is.
bool locate_strided(const Layer& layer, bool knows_start, Shape& part, Walk& source, Error& error) {
  constexpr int kMaskBits = 32;
  const Options& o = layer.options;
  const Shape& in = layer.input().shape;
  const Integers begin(layer.input(1)), end(layer.input(2)), strides(layer.input(3));
  const int entries = begin.size();
  if (!begin.require("start", error) || !end.require("end", error, entries) ||
      !strides.require_constant("strides", error, entries)) {
    return false;
  }
  int ellipses = 0, subscripts = 0, axis = 0;
  for (int k = 0; k < smaller(entries, kMaskBits); ++k) {
    ellipses += o.ellipsis_mask >> k & 1, subscripts += !((o.ellipsis_mask | o.new_axis_mask) >> k & 1);
  }
  if (entries > kMaskBits || ellipses > 1 || subscripts > in.rank) {
    return error.invalid("its subscripts do not fit %s", in.text().chars);
  }

  Extents extents;
  const auto take = [&](Range range) {
    const int stride = stride_of(in, axis++);
    if (range.count) source.origins[1] += int(range.start) * stride;
    source.add(int(range.count), 0, range.count > 1 ? int(range.step) * stride : 0);
    return range.count;
  };
  for (int k = 0; k < entries; ++k) {
    const bool has_start = !(o.begin_mask >> k & 1), has_stop = !(o.end_mask >> k & 1);
    if (o.ellipsis_mask >> k & 1) {
      for (int left = in.rank - subscripts; left > 0; --left) extents.add(take({0, in[axis], 1}));
    } else if (o.new_axis_mask >> k & 1) {
      extents.add(1);
    } else if (o.shrink_axis_mask >> k & 1) {
      const int64_t index = has_start && knows_start ? begin[k] : 0;
      if (index < -in[axis] || index >= in[axis]) {
        return error.invalid("the index %lld leaves axis %d of %s", (long long)index, axis, in.text().chars);
      }
      take({index < 0 ? index + in[axis] : index, 1, 1});
    } else {
      if (has_start && !require_constant(layer.input(1), "start", error)) return false;
      if (has_stop && !require_constant(layer.input(2), "end", error)) return false;
      if (strides[k] == 0) return error.invalid("its strides must not be 0");
      const int64_t start = has_start ? begin[k] : 0, stop = has_stop ? end[k] : 0;
      extents.add(
          take(range_of(has_start ? &start : nullptr, has_stop ? &stop : nullptr, strides[k], o.offset, in[axis])));
    }
  }
  while (axis < in.rank) extents.add(take({0, in[axis], 1}));
  return extents.assign(part, error);
}

template <Locate kLocate>
bool infer_part(Layer& layer, Heap& heap, Error& error) {
  const bool knows_start = layer.input(1).is_constant();
  Walk source;
  if (!kLocate(layer, knows_start, layer.output().shape, source, error) || !plan_copy(layer, source, heap, error)) {
    return false;
  }
  layer.is_view &= knows_start;
  return true;
}

template <Locate kLocate>
bool run_part(const Layer& layer, void* scratch, Error& error) {
  if (layer.input(1).is_constant()) return run_copy(layer, scratch, error);
  Shape part;
  Walk source;
  if (!kLocate(layer, true, part, source, error)) return false;
  source.make_first_dense();
  copy(layer.output().data(), layer.input().data(), size_of(layer.input().type), source);
  return true;
}

bool infer_update(Layer& layer, Heap&, Error& error) {
  const Tensor &x = layer.input(0), &update = layer.input(1);
  if (!require_same_grid(update, x, error) || !require_same_grid(layer.output(), x, error) ||
      !require_rank(update, x.shape.rank, error)) {
    return false;
  }
  for (int axis = 0; axis < x.shape.rank; ++axis) {
    if (update.shape[axis] > x.shape[axis]) {
      return error.invalid("its update %s does not fit in %s", update.shape.text().chars, x.shape.text().chars);
    }
  }
  layer.output().shape = x.shape;
  return Integers(layer.input(2)).require("start", error, x.shape.rank);
}

// A start is moved as far as it takes for the update to fit.
bool run_update(const Layer& layer, void*, Error&) {
  const Tensor &x = layer.input(0), &update = layer.input(1);
  const Integers start(layer.input(2));
  memcpy(layer.output().data(), x.data(), size_t(x.bytes()));
  Walk walk;
  for (int axis = 0; axis < x.shape.rank; ++axis) {
    const int extent = update.shape[axis], stride = stride_of(x.shape, axis);
    if (extent == 0) return true;
    walk.origins[0] += int(smaller<int64_t>(larger<int64_t>(start[axis], 0), x.shape[axis] - extent)) * stride;
    walk.add(extent, stride, stride_of(update.shape, axis));
  }
  copy(layer.output().data(), update.data(), size_of(x.type), walk);
  return true;
}

constexpr Operator kOperators[] = {
    {Op::DYNAMIC_UPDATE_SLICE, 3, 3, 1, infer_update, run_update},
    {Op::SLICE, 3, 3, 1, infer_part<locate_slice>, run_part<locate_slice>},
    {Op::STRIDED_SLICE, 4, 4, 1, infer_part<locate_strided>, run_part<locate_strided>},
};

}  // namespace

const Family kSlicing = kOperators;

}  // namespace nnc::rt
