// The average, the maximum and the root mean square over a window. Padding never counts.
#include "kernels/sum_limits.h"
#include "operators/families.h"
#include "operators/numbers.h"
#include "operators/window.h"
#include "simd/scalar_math.h"

namespace nnc::rt {
namespace {

bool infer_pool(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  Tensor& y = layer.output();
  if (layer.options.dilation_h != 1 || layer.options.dilation_w != 1) return error.unsupported("it cannot be dilated");
  layer.scratch_bytes = 2 * sizeof(double) * uint64_t(x.shape.last());
  return require_kind(x, layer.op() == Op::MAX_POOL_2D ? kNumbers : kReals, error) && require_like(y, x, error) &&
         require_rank(x, 4, error) && require_clamp(layer, error) &&
         slide_window(layer.options, x.shape, x.shape[3], y.shape, error);
}

template <class T>
void take_in(Op op, const T* pixel, T* totals, int channels) {
  if constexpr (kIsFloat<T>) {
    if (op == Op::AVERAGE_POOL_2D) return for_each(channels, [=](int c) { totals[c] += pixel[c]; });
    for (int c = 0; c < channels && op == Op::L2_POOL_2D; ++c) totals[c] += pixel[c] * pixel[c];
  }
  for (int c = 0; c < channels && op == Op::MAX_POOL_2D; ++c) totals[c] = scalar::max(totals[c], pixel[c]);
}

template <class T>
void pool(const Layer& layer, T* totals) {
  const Options& o = layer.options;
  const Shape &in = layer.input().shape, &out = layer.output().shape;
  const Numbers x(layer.input()), centred = x.centred();
  const Results results(layer);
  const Op op = layer.op();
  const int channels = in[3];
  const T start = op == Op::MAX_POOL_2D ? extreme<T>(layer.input(), false) : 0;
  for (int pixel = 0, pixels = out.product(0, 3); pixel < pixels; ++pixel) {
    const int image = pixel / out[2] / out[1];
    const int top = pixel / out[2] % out[1] * o.stride_h - o.pad_top, left = pixel % out[2] * o.stride_w - o.pad_left;
    int taps = 0;
    for (int c = 0; c < channels; ++c) totals[c] = start;
    for (int row = larger(top, 0); row < smaller(top + o.filter_h, in[1]); ++row) {
      for (int column = larger(left, 0); column < smaller(left + o.filter_w, in[2]); ++column, ++taps) {
        const int first = ((image * in[1] + row) * in[2] + column) * channels;
        take_in(op, centred.read(first, channels, totals + channels), totals, channels);
      }
    }
    const int divisor = larger(taps, 1);
    if constexpr (kIsFloat<T>) {
      for (int c = 0; c < channels && op == Op::L2_POOL_2D; ++c) totals[c] = scalar::sqrt(totals[c] / T(divisor));
    }
    results.write_times(pixel * channels, channels, totals,
                        double(x.scale) / (op == Op::AVERAGE_POOL_2D ? divisor : 1));
  }
}

bool run_pool(const Layer& layer, void* scratch, Error&) {
  const auto run = [&](auto zero) { pool(layer, static_cast<decltype(zero)*>(scratch)); };
  const bool is_long = is_long_sum(int64_t(layer.options.filter_h) * layer.options.filter_w);
  is_long&& layer.op() != Op::MAX_POOL_2D ? run(double()) : in_domain<float>(layer.input(), run);
  return true;
}

constexpr Operator kOperators[] = {
    {Op::AVERAGE_POOL_2D, 1, 1, 1, infer_pool, run_pool},
    {Op::L2_POOL_2D, 1, 1, 1, infer_pool, run_pool},
    {Op::MAX_POOL_2D, 1, 1, 1, infer_pool, run_pool},
};

}  // namespace

const Family kPooling = kOperators;

}  // namespace nnc::rt
