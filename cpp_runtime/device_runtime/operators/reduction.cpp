// Operators that combine the elements along some axes. Reals are combined as doubles.
#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/walk.h"
#include "simd/scalar_math.h"

namespace nnc::rt {
namespace {

template <Kinds kKinds>
bool infer_reduce(Layer& layer, Heap& heap, Error& error) {
  const Shape& in = layer.input().shape;
  unsigned axes;
  if (!require_kind(layer.input(), kKinds, error) || !require_like(layer.output(), layer.input(), error) ||
      !read_axes(layer.input(1), in.rank, axes, error)) {
    return false;
  }
  Shape kept = in, &out = layer.output().shape = {};
  for (int axis = 0; axis < in.rank; ++axis) {
    if (axes >> axis & 1) kept[axis] = 1;
    if (!(axes >> axis & 1) || layer.options.keep_dims) out[out.rank++] = kept[axis];
  }
  Walk totals;  // In the input's order.
  for (int axis = 0; axis < in.rank; ++axis) totals.add(in[axis], broadcast_stride(kept, axis, in.rank));
  layer.scratch_bytes = sizeof(double) * uint64_t(out.elements());
  return (layer.context = heap.make<Walk>(error, totals));
}

// Into one total if the step is 0, or else each into its own.
template <class T, class Combine>
NNC_INLINE void fold(T* totals, int step, const T* values, int count, Combine combine) {
  T total = *totals;
  for (int i = 0; i < count; ++i) step ? totals[i] = combine(totals[i], values[i]) : total = combine(total, values[i]);
  if (!step) *totals = total;
}

template <class T>
void reduce(const Layer& layer, T* totals) {
  const Op op = layer.op();
  const bool is_max = op == Op::REDUCE_MAX || op == Op::REDUCE_ANY,
             is_min = op == Op::REDUCE_MIN || op == Op::REDUCE_ALL;
  const bool is_product = op == Op::REDUCE_PROD;
  const int results = layer.output().elements(), terms = layer.input().elements() / results;
  const T start = is_max || is_min ? extreme<T>(layer.input(), is_min) : T(is_product);
  fill(totals, &start, sizeof start, results);

  const Numbers real(layer.input()), x = is_product ? real : real.centred();
  const Walk& walk = *static_cast<Walk*>(layer.context);
  const int length = walk.inner(0).extent, step = walk.inner(0).strides[0];
  T room[kChunk];
  int next = 0;
  for (Cursor at(walk, 1); at; ++at) {
    for (int done = 0, count; (count = smaller(length - done, kChunk)) > 0; done += count, next += count) {
      const T* const values = x.read(next, count, room);
      T* const to = totals + at[0] + done * step;
      if (is_max) {
        fold(to, step, values, count, [](T a, T b) { return scalar::max(a, b); });
      } else if (is_min) {
        fold(to, step, values, count, [](T a, T b) { return scalar::min(a, b); });
      } else if (is_product) {
        fold(to, step, values, count, [](T a, T b) { return scalar::mul(a, b); });
      } else if (step && kIsFloat<T>) {
        for_each(count, [=](int i) { to[i] = scalar::add(to[i], values[i]); });
      } else {
        fold(to, step, values, count, [](T a, T b) { return scalar::add(a, b); });
      }
    }
  }
  if (is_product) return Results(layer).write(0, results, totals);
  for (int k = 0; k < results && op == Op::MEAN && !kIsFloat<T>; ++k) totals[k] = scalar::div(totals[k], T(terms));
  Results(layer).write_times(0, results, totals, double(real.scale) / (op == Op::MEAN ? terms : 1));
}

bool run_reduce(const Layer& layer, void* scratch, Error&) {
  in_domain<double>(layer.input(), [&](auto zero) { reduce(layer, static_cast<decltype(zero)*>(scratch)); });
  return true;
}

bool infer_cumsum(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  if (!read_axis(layer.input(1), x.shape.rank, layer.options.axis, error)) return false;
  layer.output().shape = x.shape, layer.scratch_bytes = sizeof(double) * uint64_t(x.shape[layer.options.axis]);
  return require_kind(x, kNumbers, error) && require_like(layer.output(), x, error);
}

bool run_cumsum(const Layer& layer, void* scratch, Error&) {
  const Lines lines(layer.input().shape, layer.options.axis);
  const Numbers x(layer.input());
  const Results results(layer);
  in_domain<double>(layer.input(), [&](auto zero) {
    auto* const values = static_cast<decltype(zero)*>(scratch);
    for (int line = 0; line < lines.count(); ++line) {
      x.load(lines.first(line), lines.extent, values, lines.inner);
      auto total = zero;
      for (int k = 0; k < lines.extent; ++k) {
        auto &value = values[layer.options.reverse ? lines.extent - 1 - k : k], before = total;
        total = scalar::add(total, value), value = layer.options.exclusive ? before : total;
      }
      results.write(lines.first(line), lines.extent, values, lines.inner);
    }
  });
  return true;
}

constexpr Operator kOperators[] = {
    {Op::CUMSUM, 2, 2, 1, infer_cumsum, run_cumsum},
    {Op::MEAN, 2, 2, 1, infer_reduce<kNumbers>, run_reduce},
    {Op::REDUCE_ALL, 2, 2, 1, infer_reduce<kBools>, run_reduce},
    {Op::REDUCE_ANY, 2, 2, 1, infer_reduce<kBools>, run_reduce},
    {Op::REDUCE_MAX, 2, 2, 1, infer_reduce<kAnyKind>, run_reduce},
    {Op::REDUCE_MIN, 2, 2, 1, infer_reduce<kAnyKind>, run_reduce},
    {Op::REDUCE_PROD, 2, 2, 1, infer_reduce<kNumbers>, run_reduce},
    {Op::SUM, 2, 2, 1, infer_reduce<kNumbers>, run_reduce},
};

}  // namespace

const Family kReduction = kOperators;

}  // namespace nnc::rt
