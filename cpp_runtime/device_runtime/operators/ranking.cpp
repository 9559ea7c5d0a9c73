// The best element of each line, or the best few. Of equal ones the earlier wins, and a NaN beats any number.
#include "kernels/ranking.h"

#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

bool require_indices(const Tensor& y, int extent, Error& error) {
  return require_kind(y, kIntegers, error) && (uint64_t(larger(extent - 1, 0)) <= extreme<uint64_t>(y, true) ||
                                               error.invalid("%s cannot index %d elements", name_of(y.type), extent));
}

bool infer_arg(Layer& layer, Heap&, Error& error) {
  const Shape& in = layer.input().shape;
  int& axis = layer.options.axis;
  if (!require_kind(layer.input(), kAnyKind, error) || !read_axis(layer.input(1), in.rank, axis, error)) return false;
  if (in[axis] == 0) return error.invalid("axis %d of %s is empty", axis, in.text().chars);
  layer.scratch_bytes = sizeof(double) * uint64_t(in[axis]);
  return require_indices(layer.output(), in[axis], error) &&
         Extents().add(in, 0, axis).add(in, axis + 1, in.rank).assign(layer.output().shape, error);
}

// In two passes without branches, which the data would mispredict.
template <class T>
int find_extreme(const T* values, int count, bool is_max) {
  T highest = values[0], lowest = values[0];
  bool has_nan = false;
  for (int k = 0; k < count; ++k) {
    highest = larger(highest, values[k]), lowest = smaller(lowest, values[k]), has_nan |= values[k] != values[k];
  }
  int found = 0;
  if (has_nan) {
    while (values[found] == values[found]) ++found;
    return found;
  }
  for (int k = count - 1; k >= 0; --k) found = (is_max ? values[k] >= highest : values[k] <= lowest) ? k : found;
  return found;
}

template <class T>
void find_extremes(const Layer& layer, T* values) {
  const Lines lines(layer.input().shape, layer.options.axis);
  const Numbers x = Numbers::stored(layer.input());
  int64_t found[kChunk];
  for (int first = 0, count; (count = smaller(lines.count() - first, kChunk)) > 0; first += count) {
    for (int k = 0; k < count; ++k) {
      x.load(lines.first(first + k), lines.extent, values, lines.inner);
      found[k] = find_extreme(values, lines.extent, layer.op() == Op::ARG_MAX);
    }
    Results(layer).write(first, count, found);
  }
}

bool run_arg(const Layer& layer, void* scratch, Error&) {
  in_domain<float>(layer.input(), [&](auto zero) { find_extremes(layer, static_cast<decltype(zero)*>(scratch)); });
  return true;
}

struct Line {
  static constexpr int inner = 1;
  static constexpr bool largest = true;
  int extent, k;
};

bool infer_top(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  const Integers k(layer.input(1));
  if (!require_kind(x, kNumbers, error) || !require_like(layer.output(), x, error) ||
      !k.require_constant("k", error, 1)) {
    return false;
  }
  if (x.shape.rank == 0 || k[0] < 0 || k[0] > x.shape.last()) {
    return error.invalid("it cannot take %lld element(s) from the lines of %s", (long long)k[0], x.shape.text().chars);
  }
  Shape shape = x.shape;
  shape[shape.rank - 1] = int(k[0]);
  layer.output(0).shape = layer.output(1).shape = shape;
  layer.scratch_bytes =
      sizeof(double) * uint64_t(x.shape.last() + 2 * k[0]) + sizeof(TopK<Line, double>::Entry) * uint64_t(k[0]);
  return require_indices(layer.output(1), x.shape.last(), error);
}

template <class T>
void find_top(const Layer& layer, T* room) {
  const int extent = layer.input().shape.last(), k = layer.output().shape.last();
  T *const best = room + extent, *const indices = best + k;
  for (int line = 0; line < layer.output().elements() / k; ++line) {
    const void* const inputs[] = {Numbers(layer.input()).read(line * extent, extent, room)};
    void* const outputs[] = {best, indices};
    TopK<Line, T>{{extent, k}}.run({inputs, outputs, nullptr, indices + k}, 0, 1);
    Results(layer).write(line * k, k, best);
    Results(Numbers(layer.output(1))).convert(line * k, k, {indices, Type::kInt32}, 0);
  }
}

bool run_top(const Layer& layer, void* scratch, Error&) {
  in_domain<double>(layer.input(), [&](auto zero) { find_top(layer, static_cast<decltype(zero)*>(scratch)); });
  return true;
}

constexpr Operator kOperators[] = {
    {Op::ARG_MAX, 2, 2, 1, infer_arg, run_arg},
    {Op::ARG_MIN, 2, 2, 1, infer_arg, run_arg},
    {Op::TOPK_V2, 2, 2, 2, infer_top, run_top},
};

}  // namespace

const Family kRanking = kOperators;

}  // namespace nnc::rt
