// Resizing images. Coordinates are worked out in float32, as in LiteRT: its rounding decides which pixel is nearest.
#include "operators/resize.h"

#include "operators/families.h"
#include "operators/numbers.h"
#include "simd/scalar_math.h"
#include "target.h"

namespace nnc::rt {
namespace {

bool infer_resize(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  Tensor& y = layer.output();
  const Integers size(layer.input(1));
  const bool blends = layer.op() == Op::RESIZE_BILINEAR;
  if (!require_rank(x, 4, error) || !size.require_constant("size", error, 2) ||
      !(blends ? require_kind(x, kReals, error) && require_like(y, x, error) : require_same_grid(y, x, error))) {
    return false;
  }
  if (blends && x.type == Type::kFloat64) return error.unsupported("it does not blend float64");
  if (blends && layer.options.align_corners && layer.options.half_pixel_centers) {
    return error.invalid("align_corners and half_pixel_centers exclude each other");
  }
  if (size[0] < 1 || size[1] < 1 || x.shape.product(1, 3) == 0) return error.invalid("its images must not be empty");
  if (!Extents().add(x.shape[0]).add(size).add(x.shape[3]).assign(y.shape, error)) return false;
  const uint64_t rows = 2 * uint64_t(x.shape.product(2, 4)) + y.shape.product(2, 4);
  layer.scratch_bytes = sizeof(Taps) * uint64_t(size[0] + size[1]) + (blends ? sizeof(float) * rows : 0);
  return true;
}

void pick(const Layer& layer, const Taps* rows, const Taps* columns) {
  const Shape &in = layer.input().shape, &out = layer.output().shape;
  const size_t pixel = in[3] * size_of(layer.input().type);
  char* to = layer.output().data<char>();
  for (int row = 0; row < out[0] * out[1]; ++row) {
    const char* const from =
        layer.input().data<char>() + (row / out[1] * in[1] + rows[row % out[1]].low) * in[2] * pixel;
    for (int column = 0; column < out[2]; ++column, to += pixel) memcpy(to, from + columns[column].low * pixel, pixel);
  }
}

// Down and then across. A sum of integers is exact in a float after the first, and in a double after the second.
template <class Sum>
void blend(const Layer& layer, const Taps* rows, const Taps* columns, float* room) {
  const Shape &in = layer.input().shape, &out = layer.output().shape;
  const Numbers x(layer.input());
  const Results results(layer);
  const int channels = in[3], from_width = in[2] * channels, to_width = out[2] * channels;
  float *const between = room, *const spare = between + from_width;
  for (int row = 0; row < out[0] * out[1]; ++row) {
    const Taps down = rows[row % out[1]];
    const float* const above = x.centred().read((row / out[1] * in[1] + down.low) * from_width, from_width, between);
    const float* const below = x.centred().read((row / out[1] * in[1] + down.high) * from_width, from_width, spare);
    for_each(from_width, [=](int i) { between[i] = above[i] * down.low_weight + below[i] * down.high_weight; });
    float* const line = results.place(row * to_width, spare + from_width);
    for (int column = 0; column < out[2]; ++column) {
      const Taps across = columns[column];
      const float *const left = between + across.low * channels, *const right = between + across.high * channels;
      for_each(channels, [=, to = line + column * channels](int c) {
        to[c] = float(Sum(left[c]) * across.low_weight + Sum(right[c]) * across.high_weight);
      });
    }
    results.write_times(row * to_width, to_width, line,
                        double(x.scale) / (is_byte(x.type) ? kResizeOne * kResizeOne : 1));
  }
}

bool run_resize(const Layer& layer, void* scratch, Error&) {
  Taps *const rows = static_cast<Taps*>(scratch), *const columns = rows + layer.output().shape[1];
  find_taps(layer, 1, rows), find_taps(layer, 2, columns);
  if (layer.op() == Op::RESIZE_BILINEAR) {
    const auto run = is_byte(layer.input().type) ? blend<double> : blend<float>;
    run(layer, rows, columns, reinterpret_cast<float*>(columns + layer.output().shape[2]));
  } else {
    pick(layer, rows, columns);
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::RESIZE_BILINEAR, 2, 2, 1, infer_resize, run_resize},
    {Op::RESIZE_NEAREST_NEIGHBOR, 2, 2, 1, infer_resize, run_resize},
};

}  // namespace

void find_taps(const Layer& layer, int axis, Taps* taps) {
  const Options& o = layer.options;
  const int from = layer.input().shape[axis], to = layer.output().shape[axis], corner = o.align_corners && to > 1;
  const float scale = float(from - corner) / float(to - corner), half = o.half_pixel_centers ? 0.5f : 0;
  const auto index = [=](double place) { return smaller(larger(cast<int>(place), 0), from - 1); };
  for (int k = 0; k < to; ++k) {
    const volatile float product = (float(k) + half) * scale;  // Rounded, and not fused with what follows.
    if (layer.op() == Op::RESIZE_NEAREST_NEIGHBOR) {
      taps[k].low = index(double(product) + (o.align_corners ? 0.5 : 0));
      continue;
    }
    const float place = product - half, below = scalar::floor(place), fraction = place - below;
    taps[k] = {index(below), index(double(below) + (fraction != 0)), 1 - fraction, fraction};
    if (is_byte(layer.input().type)) {
      taps[k].low_weight = scalar::round(taps[k].low_weight * kResizeOne);
      taps[k].high_weight = kResizeOne - taps[k].low_weight;
    }
  }
}

const Family kResize = kOperators;

}  // namespace nnc::rt
