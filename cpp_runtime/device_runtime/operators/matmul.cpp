// Products of stacks of matrices.
#include "operators/families.h"
#include "operators/products.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

struct Product {
  const Tensor &a, &b, &y;
  int rows, depth, columns;

  explicit Product(const Layer& layer)
      : a(layer.input(0)),
        b(layer.input(1)),
        y(layer.output()),
        rows(a.shape[a.shape.rank - 2 + layer.options.adjoint_lhs]),
        depth(a.shape[a.shape.rank - 1 - layer.options.adjoint_lhs]),
        columns(b.shape[b.shape.rank - 1 - layer.options.adjoint_rhs]) {}

  bool is_integer() const {
    return is_quantized_byte(a) && is_quantized_byte(b) && b.quantization.scales.size == 1 && has_scale(y);
  }
  bool sums_floats() const { return kind_of(y) == kReals && y.type != Type::kFloat64 && !is_integer(); }
};

Shape stack_of(Shape shape) {
  shape.rank -= 2;
  return shape;
}

bool infer_matmul(Layer& layer, Heap&, Error& error) {
  if (layer.input(0).shape.rank < 2 || layer.input(1).shape.rank < 2) return error.invalid("it multiplies matrices");
  const Product p(layer);
  if (!require_kind(p.a, kNumbers, error) || !require_kind(p.y, kind_of(p.a), error)) return false;
  if (kind_of(p.b) != kind_of(p.a)) return require_kind(p.b, kind_of(p.a), error);
  if (p.b.shape[p.b.shape.rank - 2 + layer.options.adjoint_rhs] != p.depth) {
    return error.invalid("it cannot multiply %s by %s", p.a.shape.text().chars, p.b.shape.text().chars);
  }
  const size_t size = p.sums_floats() ? sizeof(float) : sizeof(double);
  layer.scratch_bytes =
      size * (room_for(p.a, size) + room_for(p.b, size) + p.depth + p.columns) + sizeof(double) * uint64_t(p.columns);
  Shape stack = stack_of(p.a.shape);
  return broadcast(stack, stack_of(p.b.shape), error) &&
         Extents().add(stack, 0, stack.rank).add(p.rows).add(p.columns).assign(layer.output().shape, error);
}

// sums += factors * matrix
template <class T>
void add_rows(T* sums, const T* factors, const T* matrix, int rows, int columns) {
  int k = 0;
  for (; kIsFloat<T> && rows - k >= 4; k += 4) {
    const T a = factors[k], b = factors[k + 1], c = factors[k + 2], d = factors[k + 3];
    const T *const p = matrix + k * columns, *const q = p + columns, *const r = q + columns, *const s = r + columns;
    for_each(columns, [=](int i) { sums[i] += (a * p[i] + b * q[i]) + (c * r[i] + d * s[i]); });
  }
  for (; k < rows; ++k) {
    for (int i = 0; i < columns; ++i) sums[i] += factors[k] * matrix[k * columns + i];
  }
}

// The same in blocks, for sums that start as zeros.
template <class T>
void add_many_rows(T* sums, Total<T>* totals, const T* factors, const T* matrix, int rows, int columns) {
  constexpr int kBlock = 4 * kBlockTerms;  // Four rows are one term.
  if (rows <= kBlock) return add_rows(sums, factors, matrix, rows, columns);
  memset(totals, 0, columns * sizeof *totals);
  for (int k = 0, count; (count = smaller(rows - k, kBlock)) > 0; k += count) {
    add_rows(sums, factors + k, matrix + k * columns, count, columns);
    for (int i = 0; i < columns; ++i) totals[i] += sums[i], sums[i] = 0;
  }
  for (int i = 0; i < columns; ++i) sums[i] = T(totals[i]);
}

template <class T>
void multiply(const Layer& layer, const Product& p, void* scratch) {
  Total<T>* const totals = static_cast<Total<T>*>(scratch);
  T *const sums = reinterpret_cast<T*>(totals + p.columns), *const line = sums + p.columns,
           *const room = line + p.depth;
  const T* const a = read_all(p.a, room, p.is_integer());
  const T* const b = read_all(p.b, room + room_for(p.a, sizeof(T)), p.is_integer());
  const double factor = p.is_integer() ? p.a.quantization.scale() * p.b.quantization.scale() : 1;
  const Results results(layer);
  Walk walk;
  for (int axis = 0, rank = p.y.shape.rank; axis < rank - 2; ++axis) {
    walk.add(p.y.shape[axis], broadcast_stride(p.a.shape, axis, rank), broadcast_stride(p.b.shape, axis, rank));
  }
  int written = 0;
  for (Cursor at(walk, 0); at; ++at) {
    for (int row = 0; row < p.rows; ++row, written += p.columns) {
      for (int k = 0; k < p.depth; ++k)
        line[k] = a[at[0] + (layer.options.adjoint_lhs ? k * p.rows + row : row * p.depth + k)];
      memset(sums, 0, p.columns * sizeof(T));
      layer.options.adjoint_rhs ? add_products(sums, line, b + at[1], p.depth, p.columns, p.depth)
                                : add_many_rows(sums, totals, line, b + at[1], p.depth, p.columns);
      results.write_times(written, p.columns, sums, factor);
    }
  }
}

bool run_matmul(const Layer& layer, void* scratch, Error&) {
  const Product p(layer);
  if (kind_of(p.y) == kIntegers) {
    multiply<uint64_t>(layer, p, scratch);
  } else {
    p.sums_floats() ? multiply<float>(layer, p, scratch) : multiply<double>(layer, p, scratch);
  }
  return true;
}

constexpr Operator kOperators[] = {{Op::BATCH_MATMUL, 2, 2, 1, infer_matmul, run_matmul}};

}  // namespace

const Family kMatMul = kOperators;

}  // namespace nnc::rt
