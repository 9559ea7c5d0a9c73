// Launches for elementwise formulas, and for the layers that only move data.
#include "gpu/kernels.h"
#include "operators/checks.h"

namespace nnc::rt::gpu {
namespace {

// Where a tensor has each element of a walk over some shape.
struct Access {
  const Tensor* tensor = nullptr;
  int strides[Shape::kMaxRank] = {};
  int start = 0;

  // Dense, and broadcast to `rank` axes.
  static Access of(const Tensor& tensor, int rank) {
    Access access = {&tensor};
    const Shape& shape = tensor.shape;
    for (int axis = 0; axis < shape.rank; ++axis) {
      access.strides[rank - shape.rank + axis] = shape[axis] > 1 ? shape.product(axis + 1, shape.rank) : 0;
    }
    return access;
  }
};

// The operands' accesses, and then the output's. Axes merge where they are contiguous in all.
bool walk(const Layer& layer, const char* expression, const Shape& shape, Span<const Access> accesses, Code& code) {
  Rows rows[3];
  int rank = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = rank > 0;
    for (size_t k = 0; merges && k < accesses.size; ++k) {
      merges = rows[k].strides[rank - 1] == int64_t(accesses[k].strides[axis]) * shape[axis];
    }
    rank += !merges;
    for (size_t k = 0; k < accesses.size; ++k) {
      rows[k].extents[rank - 1] = shape[axis] * (merges ? rows[k].extents[rank - 1] : 1);
      rows[k].strides[rank - 1] = accesses[k].strides[axis];
    }
  }
  const int columns = rank ? rows[0].extents[rank - 1] : 1;
  for (size_t k = 0; k < accesses.size; ++k) {
    Rows& each = rows[k];
    each.start = accesses[k].start;
    if (rank) each.rank = rank - 1, each.step = each.strides[rank - 1], each.strides[rank - 1] = 0;
    k + 1 < accesses.size ? code.operand(int(k), *accesses[k].tensor, each) : code.output(*accesses[k].tensor, each);
  }
  define_formula(layer, expression, code);
  code.define("COLUMNS", columns);
  return code.launch(Code::kMap, shape.elements() / columns * vectors(columns));
}

bool copy(const Layer& layer, const Shape& shape, const Access& from, const Access& to, Code& code) {
  const Access accesses[] = {from, to};
  return walk(layer, "x0", shape, accesses, code);
}

bool write_formula(const Layer& layer, Code& code) {
  const Shape& shape = layer.output().shape;
  Access accesses[3];
  for (size_t k = 0; k < layer.inputs.size; ++k) accesses[k] = Access::of(layer.input(k), shape.rank);
  accesses[layer.inputs.size] = Access::of(layer.output(), shape.rank);
  if (layer.op() == Op::LEAKY_RELU) {
    uint32_t bits;
    memcpy(&bits, &layer.options.alpha, sizeof bits);
    Text alpha;
    alpha.add("as_float(%uu)", unsigned(bits));
    code.define("ALPHA", alpha);
  }
  return walk(layer, expression_of(layer), shape, {accesses, layer.inputs.size + 1}, code);
}

bool write_concatenation(const Layer& layer, Code& code) {
  const int rank = layer.output().shape.rank, axis = layer.options.axis + (layer.options.axis < 0 ? rank : 0);
  Access whole = Access::of(layer.output(), rank);
  for (const Tensor* part : layer.inputs) {
    if (!copy(layer, part->shape, Access::of(*part, rank), whole, code)) return false;
    whole.start += part->shape.product(axis, rank);
  }
  return true;
}

bool write_transpose(const Layer& layer, Code& code) {
  const Shape& shape = layer.output().shape;
  const Access dense = Access::of(layer.input(), shape.rank);
  Access turned = dense;
  for (int axis = 0; axis < shape.rank; ++axis) {
    turned.strides[axis] = dense.strides[(int(Integers(layer.input(1))[axis]) + shape.rank) % shape.rank];
  }
  return copy(layer, shape, turned, Access::of(layer.output(), shape.rank), code);
}

bool write_slice(const Layer& layer, Code& code) {
  const Shape& shape = layer.output().shape;
  Access part = Access::of(layer.input(), shape.rank);
  for (int axis = 0; axis < shape.rank; ++axis) part.start += int(Integers(layer.input(1))[axis]) * part.strides[axis];
  return copy(layer, shape, part, Access::of(layer.output(), shape.rank), code);
}

// The axes after the last padded one merge into it.
bool write_pad(const Layer& layer, Code& code) {
  const Shape &x = layer.input().shape, &y = layer.output().shape;
  int last = x.rank - 1;
  while (last > 0 && x[last] == y[last]) --last;
  const auto before = [&](int axis) { return int(Integers(layer.input(1))[2 * axis]); };
  Rows rows = {last};
  for (int axis = 0; axis < last; ++axis) rows.extents[axis] = y[axis];
  Text inside, start;
  for (int axis = 0; axis < last; ++axis) {
    inside.add("(uint)("), rows.spell_index(axis, inside), inside.add(" - %d) < %du && ", before(axis), x[axis]);
    start.add("("), rows.spell_index(axis, start),
        start.add(" - %d) * %d + ", before(axis), x.product(axis + 1, x.rank));
  }
  inside.add("true"), start.add("0");
  const int columns = y.product(last, y.rank);
  code.input(layer.input());
  layer.optional(2) ? code.input(layer.input(2)) : code.zero_input();
  end_with_epilogue(layer, columns, code);
  code.define("COLUMNS", columns), code.define("IN_COLUMNS", x.product(last, x.rank));
  code.define("BEFORE", before(last) * x.product(last + 1, x.rank));
  code.define("ROW_INSIDE", inside), code.define("X_ROW", start);
  return code.launch(Code::kPad, y.elements() / columns * vectors(columns));
}

bool takes_all_inputs(const Layer& layer) {
  for (const Tensor* input : layer.inputs) {
    if (!input) return false;
  }
  return true;
}

bool takes_formula(const Layer& layer) { return layer.inputs.size <= 2 && takes_all_inputs(layer); }
bool takes_move(const Layer& layer) { return layer.input().shape.rank > 0 && takes_all_inputs(layer); }

}  // namespace

const Kernel kFormula = {takes_formula, write_formula}, kConcatenation = {takes_move, write_concatenation};
const Kernel kTranspose = {takes_move, write_transpose}, kSlice = {takes_move, write_slice};
const Kernel kPad = {takes_move, write_pad};

}  // namespace nnc::rt::gpu
