// Operators that put a border round a tensor, or move padded blocks of it to and from the batch.
#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

enum Mirror { kReflect, kSymmetric };

bool require_pairs(const Tensor& operand, const char* what, int count, Error& error) {
  const Integers pairs(operand);
  if (!pairs.require_constant(what, error, 2 * count)) return false;
  for (int k = 0; k < 2 * count; ++k) {
    if (pairs[k] < 0 || pairs[k] > INT32_MAX) return error.invalid("one of its %s is negative or too large", what);
  }
  return true;
}

bool infer_pad(Layer& layer, Heap&, Error& error) {
  const Tensor &x = layer.input(), *const value = layer.optional(2);
  const Integers pads(layer.input(1));
  const int mode = layer.options.mode;
  const bool mirrors = layer.op() == Op::MIRROR_PAD;
  if (!require_same_grid(layer.output(), x, error) || !require_pairs(layer.input(1), "paddings", x.shape.rank, error)) {
    return false;
  }
  if (value && !(require_scalar(*value, "value", error) && require_type(*value, x.type, error))) return false;
  if (mirrors && mode != kReflect && mode != kSymmetric) return error.invalid("there is no mirror mode %d", mode);
  Extents extents;
  for (int axis = 0; axis < x.shape.rank; ++axis) {
    const int64_t before = pads[2 * axis], after = pads[2 * axis + 1];
    if (mirrors && larger(before, after) > larger(x.shape[axis] - (mode == kReflect), 0)) {
      return error.invalid("its paddings are wider than axis %d of %s", axis, x.shape.text().chars);
    }
    extents.add(before + x.shape[axis] + after);
  }
  return extents.assign(layer.output().shape, error);
}

// Writes each element of the result once.
class Padder {
 public:
  explicit Padder(const Layer& layer) : layer_(layer), size_(size_of(layer.input().type)) {
    const Shape &in = layer.input().shape, &out = layer.output().shape;
    const Integers pads(layer.input(1));
    for (int axis = 0; axis < in.rank; ++axis) {
      sides_[axis] = {int(pads[2 * axis]), in[axis], int(pads[2 * axis + 1]), stride_of(in, axis),
                      stride_of(out, axis)};
      if (in[axis] != out[axis]) last_ = axis;
    }
    const Tensor *const given = layer.optional(2), &y = layer.output();
    Numbers value(y);
    value.data = &value_;
    if (given && !(has_scale(*given) && has_scale(y))) {
      memcpy(&value_, given->data(), size_);
    } else {
      const float real = given ? Numbers(*given).at<float>(0) : 0;
      Results(value).write(0, 1, &real);
    }
  }

  void run() const {
    const Tensor &x = layer_.input(), &y = layer_.output();
    x.elements() ? pad(0, y.data<char>(), x.data<char>()) : fill(y.data(), &value_, size_, y.elements());
  }

 private:
  struct Side {
    int before = 0, extent = 1, after = 0, from_stride = 1, to_stride = 1;
  };

  void pad(int axis, char* to, const char* from) const {
    const Side& side = sides_[axis];
    const size_t block = side.to_stride * size_;
    char *const first = to + side.before * block, *const end = first + side.extent * block;
    if (axis == last_) memcpy(first, from, side.extent * block);
    for (size_t k = 0; k < size_t(side.extent) && axis < last_; ++k) {
      pad(axis + 1, first + k * block, from + k * side.from_stride * size_);
    }
    if (layer_.op() == Op::MIRROR_PAD) {
      const size_t edge = layer_.options.mode == kReflect;
      for (int k = 0; k < side.before; ++k) memcpy(first - (k + 1) * block, first + (k + edge) * block, block);
      for (int k = 0; k < side.after; ++k) memcpy(end + k * block, end - (k + 1 + edge) * block, block);
    } else {
      fill(to, &value_, size_, side.before * side.to_stride);
      fill(end, &value_, size_, side.after * side.to_stride);
    }
  }

  const Layer& layer_;
  size_t size_;
  Side sides_[Shape::kMaxRank];
  int last_ = 0;  // The innermost axis with a border.
  uint64_t value_ = 0;
};

bool run_pad(const Layer& layer, void*, Error&) {
  Padder(layer).run();
  return true;
}

// The paddings, or the crops, if there are any.
int64_t margin(const Layer& layer, int index) { return layer.optional(2) ? Integers(layer.input(2))[index] : 0; }

bool infer_batch_blocks(Layer& layer, Heap&, Error& error) {
  const Shape& in = layer.input().shape;
  const Integers block(layer.input(1));
  const bool to_batch = layer.op() == Op::SPACE_TO_BATCH_ND;
  const int count = block.size();
  if (!require_same_grid(layer.output(), layer.input(), error) || !block.require_constant("block shape", error)) {
    return false;
  }
  const auto misfit = [&] { return error.invalid("its blocks do not fit %s", in.text().chars); };
  if (count >= in.rank) return misfit();
  if (layer.optional(2) && !require_pairs(layer.input(2), to_batch ? "paddings" : "crops", count, error)) return false;
  int64_t volume = 1;
  for (int k = 0; k < count; ++k) {
    if (block[k] < 1 || (volume *= block[k]) > INT32_MAX) return misfit();
  }
  if (!to_batch && in[0] % volume) return misfit();
  Extents extents;
  extents.add(to_batch ? in[0] * volume : in[0] / volume);
  for (int k = 0; k < count; ++k) {
    const int64_t margins = margin(layer, 2 * k) + margin(layer, 2 * k + 1);
    if (to_batch && (in[k + 1] + margins) % block[k]) return misfit();
    extents.add(to_batch ? (in[k + 1] + margins) / block[k] : in[k + 1] * block[k] - margins);
  }
  return extents.add(in, count + 1, in.rank).assign(layer.output().shape, error);
}

// The batch is ordered [place in the block, image]. Each place is one strided copy.
bool run_batch_blocks(const Layer& layer, void*, Error&) {
  const Tensor &x = layer.input(), &y = layer.output();
  const bool to_batch = layer.op() == Op::SPACE_TO_BATCH_ND;
  const Shape &space = (to_batch ? x : y).shape, &batch = (to_batch ? y : x).shape;
  const Integers block(layer.input(1));
  if (to_batch) fill_with_zeros(y);
  for (int place = 0, places = batch[0] / space[0]; place < places; ++place) {
    Walk walk;
    const auto add = [&](int extent, int in_space, int in_batch) {
      walk.add(extent, to_batch ? in_batch : in_space, to_batch ? in_space : in_batch);
    };
    int &space_origin = walk.origins[to_batch], &batch_origin = walk.origins[!to_batch];
    batch_origin = place * space[0] * stride_of(batch, 0);
    add(space[0], stride_of(space, 0), stride_of(batch, 0));
    for (int axis = 1, rest = places; axis <= block.size(); ++axis) {
      const int64_t step = block[axis - 1];
      rest /= int(step);
      // Index i of the batch's axis is i * step + shift of the space's.
      const int64_t shift = place / rest % step - margin(layer, 2 * axis - 2);
      const int64_t first = (step - 1 - shift) / step, end = larger<int64_t>(space[axis] - shift + step - 1, 0) / step;
      const int count = int(larger<int64_t>(end - first, 0)), stride = stride_of(space, axis);
      if (count)
        space_origin += int(first * step + shift) * stride, batch_origin += int(first) * stride_of(batch, axis);
      add(count, count > 1 ? int(step) * stride : 0, stride_of(batch, axis));
    }
    add(stride_of(space, block.size()), 1, 1);
    copy(y.data(), x.data(), size_of(x.type), walk);
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::BATCH_TO_SPACE_ND, 2, 3, 1, infer_batch_blocks, run_batch_blocks},
    {Op::MIRROR_PAD, 2, 2, 1, infer_pad, run_pad},
    {Op::PAD, 2, 3, 1, infer_pad, run_pad},
    {Op::PADV2, 2, 3, 1, infer_pad, run_pad},
    {Op::SPACE_TO_BATCH_ND, 3, 3, 1, infer_batch_blocks, run_batch_blocks},
};

}  // namespace

const Family kPadding = kOperators;

}  // namespace nnc::rt
