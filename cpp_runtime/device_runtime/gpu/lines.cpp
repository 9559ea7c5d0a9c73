// Launches for reductions, softmax, matrix products and resizing.
#include "gpu/kernels.h"
#include "kernels/sum_limits.h"
#include "operators/checks.h"
#include "operators/resize.h"

namespace nnc::rt::gpu {
namespace {

bool is_softmax(Op op) { return op == Op::SOFTMAX || op == Op::LOG_SOFTMAX; }

// The input as [outer, extent, inner], with the layer's axes in the middle.
struct Lines {
  int outer = 1, extent = 1, inner = 1;
  bool is_contiguous = true;

  explicit Lines(const Layer& layer) {
    const Shape& shape = layer.input().shape;
    bool is_along[Shape::kMaxRank] = {};
    const auto mark = [&](int axis) { is_along[shape.rank ? (axis + shape.rank) % shape.rank : 0] = true; };
    if (is_softmax(layer.op())) {
      mark(layer.options.axis);
    } else {
      for (int k = 0; k < layer.input(1).elements(); ++k) mark(int(Integers(layer.input(1))[k]));
    }
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (shape[axis] == 1) continue;
      is_contiguous &= !is_along[axis] || inner == 1;
      (is_along[axis] ? extent : extent > 1 ? inner : outer) *= shape[axis];
    }
  }
};

bool takes_lines(const Layer& layer) {
  if (layer.op() == Op::REDUCE_PROD && is_long_sum(Lines(layer).extent)) return false;  // The CPU multiplies in double.
  return (!is_softmax(layer.op()) || layer.options.beta == 1) && Lines(layer).is_contiguous;
}

bool write_lines(const Layer& layer, Code& code) {
  const Lines lines(layer);
  const Op op = layer.op();
  const int items = lines.outer * vectors(lines.inner), channels = layer.input().shape.last();
  code.input(layer.input()), end_with_epilogue(layer, is_softmax(op) ? channels : lines.inner, code);
  code.distance(lines.inner > 1 ? lines.inner : lines.extent);
  code.define("EXTENT", lines.extent), code.define("INNER", lines.inner);
  if (is_softmax(op)) {
    code.define("SOFTMAX", true), code.define("LOGARITHM", op == Op::LOG_SOFTMAX), code.define("CHANNELS", channels);
  } else {
    const auto fold = [&](const char* combine, const char* identity) {
      code.define("COMBINE", combine), code.define("IDENTITY", identity);
    };
    if (op == Op::MEAN || op == Op::SUM) fold("plus", "0.0f");
    if (op == Op::REDUCE_PROD) fold("times", "1.0f");
    if (op == Op::REDUCE_MAX) fold("maximum", "-INFINITY");
    if (op == Op::REDUCE_MIN) fold("minimum", "INFINITY");
    code.define("REDUCE", true), code.define("DIVISOR", op == Op::MEAN ? lines.extent : 1);
  }
  const int steps = lines.inner > 1 ? lines.extent : vectors(lines.extent);
  return code.launch(Code::kLines, items, split_for(items, most_split(steps)));
}

bool takes_matmul(const Layer& layer) { return !layer.options.adjoint_lhs && !layer.options.adjoint_rhs; }

// Which of a factor's matrices broadcasts to this one of the result.
int matrix_of(const Shape& factor, const Shape& result, int matrix) {
  int number = 0;
  for (int axis = 0, skipped = result.rank - factor.rank; axis < factor.rank - 2; ++axis) {
    number = number * factor[axis] + matrix / result.product(skipped + axis + 1, result.rank - 2) % factor[axis];
  }
  return number;
}

bool write_matmul(const Layer& layer, Code& code) {
  const Shape& y = layer.output().shape;
  const int matrices = y.product(0, y.rank - 2), rows = y[y.rank - 2], columns = y.last();
  const int others = matrices * vectors(columns), pixels = tile(rows, others);
  code.input(layer.input(0)), code.input(layer.input(1)), end_with_epilogue(layer, columns, code);
  int32_t* const numbers = code.parameters<int32_t>(2 * uint64_t(matrices));
  if (!numbers) return false;
  for (int k = 0; k < 2 * matrices; ++k) numbers[k] = matrix_of(layer.input(k % 2).shape, y, k / 2);
  code.define("ROWS", rows), code.define("DEPTH", layer.input().shape.last()), code.define("COLUMNS", columns);
  code.define("PIXELS", pixels);
  return code.launch(Code::kMatMul, divide_up(rows, pixels) * others);
}

struct Tap {
  int32_t index;
  float weight;
};

bool write_resize(const Layer& layer, Code& code) {
  const Shape &x = layer.input().shape, &y = layer.output().shape;
  const int count = layer.op() == Op::RESIZE_BILINEAR ? 2 : 1, channels = y[3];
  code.input(layer.input()), end_with_epilogue(layer, channels, code);
  Tap* next = code.parameters<Tap>(uint64_t(y[1] + y[2]) * count);
  const Span<Taps> tables = code.temporary<Taps>(y[1] + y[2]);
  if (!next || !tables.data) return false;
  find_taps(layer, 1, tables.data), find_taps(layer, 2, tables.data + y[1]);
  for (const Taps& taps : tables) {
    *next++ = {taps.low, count == 1 ? 1 : taps.low_weight};
    if (count == 2) *next++ = {taps.high, taps.high_weight};
  }
  code.define("IN_H", x[1]), code.define("IN_W", x[2]), code.define("OUT_H", y[1]), code.define("OUT_W", y[2]);
  code.define("IN_PITCH", channels), code.define("CHANNELS", channels);
  code.define("TAPS_H", count), code.define("TAPS_W", count);
  return code.launch(Code::kResize, y.elements() / channels * vectors(channels));
}

bool takes_resize(const Layer& layer) { return layer.input().shape.rank == 4; }

}  // namespace

const Kernel kLines = {takes_lines, write_lines}, kMatMul = {takes_matmul, write_matmul};
const Kernel kResize = {takes_resize, write_resize};

}  // namespace nnc::rt::gpu
