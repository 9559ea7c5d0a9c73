// Operators that work on each element alone, with numpy's broadcasting.
#include "operators/families.h"
#include "operators/functions.h"
#include "operators/numbers.h"
#include "operators/walk.h"
#include "simd/scalar_math.h"
#include "target.h"

namespace nnc::rt {
namespace {

struct Elementwise;
// Computes the results from `first` on. Each operand has `count` elements for them, kChunk at most. Returns false if
// it would divide an integer by zero.
using Kernel = bool (*)(const Layer& layer, const Elementwise& plan, const Numbers* operands, const Results& results,
                        int first, int count);

struct Elementwise {
  Walk walk;  // Over the inputs.
  Kernel kernel;
  int32_t weights[2];  // Of a sum of bytes, in fixed point.
  float multiplier;    // From that sum, or from a product of bytes, to the result's steps.
  uint8_t* table;      // A function of one byte.
};

bool divides(Op op) { return op == Op::DIV || op == Op::FLOOR_DIV || op == Op::FLOOR_MOD || op == Op::POW; }

template <class T>
bool divides_by_zero(Op op, const T* a, const T* b, int count) {
  if (kIsFloat<T> || !divides(op)) return false;
  for (int i = 0; i < count; ++i) {
    if (op == Op::POW ? a[i] == 0 && scalar::negative(b[i]) : b[i] == 0) return true;
  }
  return false;
}

template <class T>
bool compute(const Layer& layer, const Elementwise&, const Numbers* operands, const Results& results, int first,
             int count) {
  T rooms[Walk::kOperands][kChunk];
  const T* arrays[Walk::kOperands] = {};
  for (size_t k = 0; k < layer.inputs.size; ++k) arrays[k] = operands[k].read(0, count, rooms[k]);
  if (divides_by_zero(layer.op(), arrays[0], arrays[1], count)) return false;
  T* const to = results.place(first, rooms[0]);
  apply_function(layer, arrays, to, count);
  results.write(first, count, to);
  return true;
}

template <bool kMultiplies>
bool combine_bytes(const Layer& layer, const Elementwise& plan, const Numbers* operands, const Results& results,
                   int first, int count) {
  const uint8_t flip = operands[0].type == Type::kInt8 ? 128 : 0;
  const uint8_t *const a = static_cast<uint8_t*>(operands[0].data), *const b = static_cast<uint8_t*>(operands[1].data);
  const int16_t a_zero = int16_t(operands[0].zero_point + flip), b_zero = int16_t(operands[1].zero_point + flip);
  const int32_t a_weight = plan.weights[0], b_weight = plan.weights[1];
  const float multiplier = plan.multiplier;
  const ByteRounding round = results.byte_rounding();
  uint8_t* const to = layer.output().data<uint8_t>() + first;
  for_each<16>(count, [=](int i) {
    const int16_t p = int16_t((a[i] ^ flip) - a_zero), q = int16_t((b[i] ^ flip) - b_zero);
    to[i] = round(float(kMultiplies ? p * q : p * a_weight + q * b_weight) * multiplier);
  });
  return true;
}

bool look_up(const Layer& layer, const Elementwise& plan, const Numbers* operands, const Results&, int first,
             int count) {
  const uint8_t *const from = static_cast<uint8_t*>(operands[0].data), *const table = plan.table;
  uint8_t* const to = layer.output().data<uint8_t>() + first;
  for (int i = 0; i < count; ++i) to[i] = table[from[i]];
  return true;
}

bool plan_table(const Layer& layer, Elementwise& plan, Heap& heap, Error& error) {
  if (!(plan.table = heap.array<uint8_t>(256, error).data)) return false;
  for (int byte = 0; byte < 256; ++byte) plan.table[byte] = uint8_t(byte);
  Numbers from(layer.input()), to(layer.output());
  from.data = to.data = plan.table;
  compute<float>(layer, plan, &from, Results(to), 0, 256);
  plan.kernel = look_up;
  return true;
}

// The arithmetic of nnc/passes/quantized/sums.py. Scales too far apart for it stay in float.
void plan_bytes(const Layer& layer, Elementwise& plan) {
  const double a = layer.input(0).quantization.scale(), b = layer.input(1).quantization.scale();
  const double y = layer.output().quantization.scale();
  if (layer.op() == Op::MUL) {
    plan.multiplier = float(smaller<double>(a * b / y, __FLT_MAX__)), plan.kernel = combine_bytes<true>;
    return;
  }
  const double a_steps = a * (1 / y), b_steps = b * (1 / y), reach = a_steps * 255 + b_steps * 255;
  int bits = kMostFractionBits;
  while (bits >= kFewestFractionBits && !(reach <= 1 << (kFixedPointBits - bits))) --bits;
  if (bits < kFewestFractionBits) return;
  plan.weights[0] = int32_t(__builtin_rint(a_steps * (1 << bits)));
  plan.weights[1] = int32_t(__builtin_rint(b_steps * (1 << bits))) * (layer.op() == Op::SUB ? -1 : 1);
  plan.multiplier = 1 / float(1 << bits), plan.kernel = combine_bytes<false>;
}

// Folding such a layer could fail, though it may lie in a branch that is never taken.
bool has_constant_zero_divisor(const Layer& layer) {
  if (!divides(layer.op())) return false;
  const Tensor& divisor = layer.input(layer.op() != Op::POW);
  if (kind_of(divisor) == kReals || !divisor.is_constant()) return false;
  for (int i = 0; i < divisor.elements(); ++i) {
    if (Numbers(divisor).at<int64_t>(i) == 0) return true;
  }
  return false;
}

bool plan_elementwise(Layer& layer, Heap& heap, Error& error) {
  Shape shapes[Walk::kOperands], &shape = layer.output().shape = {};
  for (size_t k = 0; k < layer.inputs.size; ++k) shapes[k] = layer.input(k).shape;
  // SELECT's vector of conditions picks whole rows.
  while (layer.op() == Op::SELECT && shapes[0].rank < shapes[1].rank) shapes[0][shapes[0].rank++] = 1;
  for (const Shape& each : shapes) {
    if (!broadcast(shape, each, error)) return false;
  }
  Elementwise* const plan = heap.make<Elementwise>(error);
  if (!(layer.context = plan)) return false;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const auto stride = [&](int k) { return broadcast_stride(shapes[k], axis, shape.rank); };
    plan->walk.add(shape[axis], stride(0), stride(1), stride(2));
  }
  in_domain<float>(layer.input(layer.inputs.size - 1), [&](auto zero) { plan->kernel = compute<decltype(zero)>; });
  layer.is_impure = has_constant_zero_divisor(layer);
  if (!is_byte(layer.output().type) || !has_scale(layer.output())) return true;
  if (layer.op() == Op::ADD || layer.op() == Op::SUB || layer.op() == Op::MUL) plan_bytes(layer, *plan);
  return layer.inputs.size > 1 || plan_table(layer, *plan, heap, error);
}

// The inputs from `first` on.
bool require_operands(const Layer& layer, size_t first, Kinds kinds, Error& error) {
  for (size_t k = first + 1; k < layer.inputs.size; ++k) {
    if (!require_like(layer.input(k), layer.input(first), error)) return false;
  }
  return require_kind(layer.input(first), kinds, error) && require_clamp(layer, error);
}

template <Kinds kKinds>
bool infer_function(Layer& layer, Heap& heap, Error& error) {
  return require_operands(layer, 0, kKinds, error) && require_like(layer.output(), layer.input(), error) &&
         plan_elementwise(layer, heap, error);
}

bool infer_comparison(Layer& layer, Heap& heap, Error& error) {
  return require_operands(layer, 0, kAnyKind, error) && require_type(layer.output(), Type::kBool, error) &&
         plan_elementwise(layer, heap, error);
}

bool infer_select(Layer& layer, Heap& heap, Error& error) {
  return require_type(layer.input(0), Type::kBool, error) && require_operands(layer, 1, kAnyKind, error) &&
         require_like(layer.output(), layer.input(1), error) && plan_elementwise(layer, heap, error);
}

// One input, a chunk at a time. A broadcast one is written out, and that copy is kept for as long as it serves.
class Feed {
 public:
  void* chunk(const Tensor& x, int first, Walk::Axis rows, Walk::Axis columns) {
    const size_t size = size_of(x.type);
    char* const from = x.data<char>() + first * size;
    const bool are_rows_dense = columns.extent == 1 || columns.strides[1] == 1;
    if (are_rows_dense && (rows.extent == 1 || rows.strides[1] == columns.extent)) return from;
    if (first != first_ || rows.extent * columns.extent > count_) {
      copy_plane(room_, from, size, rows, columns);
      first_ = first, count_ = rows.extent * columns.extent;
    }
    return room_;
  }

 private:
  alignas(uint64_t) char room_[kChunk * sizeof(uint64_t)];
  int first_ = 0, count_ = 0;
};

// A chunk is a part of a long row, or several short ones.
bool run_elementwise(const Layer& layer, void*, Error& error) {
  const Elementwise& plan = *static_cast<Elementwise*>(layer.context);
  const Walk::Axis rows = plan.walk.inner(1), columns = plan.walk.inner(0);
  const Results results(layer);
  Feed feeds[Walk::kOperands];
  Numbers operands[Walk::kOperands];
  for (size_t k = 0; k < layer.inputs.size; ++k) operands[k] = Numbers(layer.input(k));
  const int most_rows = larger(kChunk / columns.extent, 1);
  int written = 0;
  for (Cursor at(plan.walk, 2); at; ++at) {
    for (int top = 0, height; (height = smaller(rows.extent - top, most_rows)) > 0; top += height) {
      for (int left = 0, width; (width = smaller(columns.extent - left, kChunk)) > 0; left += width) {
        for (int k = 0; k < int(layer.inputs.size); ++k) {
          const int down = rows.strides[k], across = columns.strides[k], first = at[k] + top * down + left * across;
          operands[k].data = feeds[k].chunk(layer.input(k), first, {height, {width, down}}, {width, {1, across}});
        }
        if (!plan.kernel(layer, plan, operands, results, written, height * width)) {
          return error.invalid("an integer is divided by zero");
        }
        written += height * width;
      }
    }
  }
  return true;
}

bool infer_sum(Layer& layer, Heap&, Error& error) {
  if (!require_all_inputs(layer, error) || !require_operands(layer, 0, kNumbers, error)) return false;
  for (const Tensor* x : layer.inputs) {
    if (x->shape != layer.input().shape) return error.invalid("its inputs must have one shape");
  }
  layer.output().shape = layer.input().shape;
  return require_like(layer.output(), layer.input(), error);
}

bool run_sum(const Layer& layer, void*, Error&) {
  in_domain<float>(layer.input(), [&](auto zero) {
    decltype(zero) total[kChunk], room[kChunk];
    for (int first = 0, count; (count = smaller(layer.output().elements() - first, kChunk)) > 0; first += count) {
      Numbers(layer.input()).load(first, count, total);
      for (size_t k = 1; k < layer.inputs.size; ++k) {
        const decltype(zero)* const terms[] = {total, Numbers(layer.input(k)).read(first, count, room)};
        apply_function(layer, terms, total, count);
      }
      Results(layer).write(first, count, total);
    }
  });
  return true;
}

template <Kinds kKinds>
constexpr Operator function(Op op, int arity) {
  return {op, arity, arity, 1, infer_function<kKinds>, run_elementwise};
}
constexpr Operator comparison(Op op) { return {op, 2, 2, 1, infer_comparison, run_elementwise}; }

constexpr Operator kOperators[] = {
    function<kNumbers>(Op::ABS, 1),
    function<kNumbers>(Op::ADD, 2),
    {Op::ADD_N, 1, Operator::kAny, 1, infer_sum, run_sum},
    function<kReals>(Op::ATAN2, 2),
    function<kIntegers>(Op::BITWISE_XOR, 2),
    function<kReals>(Op::CEIL, 1),
    function<kReals>(Op::COS, 1),
    function<kNumbers>(Op::DIV, 2),
    function<kReals>(Op::ELU, 1),
    comparison(Op::EQUAL),
    function<kReals>(Op::EXP, 1),
    function<kReals>(Op::FLOOR, 1),
    function<kNumbers>(Op::FLOOR_DIV, 2),
    function<kNumbers>(Op::FLOOR_MOD, 2),
    function<kReals>(Op::GELU, 1),
    comparison(Op::GREATER),
    comparison(Op::GREATER_EQUAL),
    function<kReals>(Op::HARD_SWISH, 1),
    function<kReals>(Op::LEAKY_RELU, 1),
    comparison(Op::LESS),
    comparison(Op::LESS_EQUAL),
    function<kReals>(Op::LOG, 1),
    function<kBools>(Op::LOGICAL_AND, 2),
    function<kBools>(Op::LOGICAL_NOT, 1),
    function<kBools>(Op::LOGICAL_OR, 2),
    function<kReals>(Op::LOGISTIC, 1),
    function<kNumbers>(Op::MAXIMUM, 2),
    function<kNumbers>(Op::MINIMUM, 2),
    function<kNumbers>(Op::MUL, 2),
    function<kNumbers>(Op::NEG, 1),
    comparison(Op::NOT_EQUAL),
    function<kNumbers>(Op::POW, 2),
    function<kNumbers>(Op::PRELU, 2),
    function<kIntegers>(Op::RIGHT_SHIFT, 2),
    function<kReals>(Op::ROUND, 1),
    function<kReals>(Op::RSQRT, 1),
    {Op::SELECT, 3, 3, 1, infer_select, run_elementwise},
    {Op::SELECT_V2, 3, 3, 1, infer_select, run_elementwise},
    function<kNumbers>(Op::SIGN, 1),
    function<kReals>(Op::SIN, 1),
    function<kReals>(Op::SQRT, 1),
    function<kNumbers>(Op::SQUARE, 1),
    function<kNumbers>(Op::SQUARED_DIFFERENCE, 2),
    function<kNumbers>(Op::SUB, 2),
    function<kReals>(Op::TANH, 1),
};

}  // namespace

const Family kElementwise = kOperators;

}  // namespace nnc::rt
