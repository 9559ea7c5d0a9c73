#include "operators/functions.h"

// These run before anything has checked the processor, so they use the vectors that the architecture always has.
#undef NNC_SIMD_HEADER
#if defined(__SSE2__)
#define NNC_SIMD_HEADER "simd/sse2.h"
#elif defined(__aarch64__)
#define NNC_SIMD_HEADER "simd/neon.h"
#else
#define NNC_SIMD_HEADER "simd/scalar.h"
#endif
#include "simd/vector_math.h"

namespace nnc::rt {
namespace {

using namespace scalar;
using namespace vector;

// A constant of the operand's type.
NNC_INLINE Floats like(Floats, double number) { return splat(float(number)); }
template <class T>
NNC_INLINE T like(T, double number) {
  return T(number);
}

template <class T>
struct Arrays {
  const T *a, *b;
  T* to;
  int count;

  template <class Function>
  NNC_INLINE void by_element(Function function) const {
    for (int i = 0; i < count; ++i) to[i] = T(function(a[i], b[i]));
  }

  // Floats come in whole vectors.
  template <class Function>
  NNC_INLINE void by_vector(Function function) const {
    if constexpr (kSame<T, float>) {
      for (ptrdiff_t i = 0; i < count; i += kLanes) store(to + i, function(load(a + i), load(b + i)));
    } else {
      by_element(function);
    }
  }
};

// Gives `apply` the whole vectors, and then a padded copy of the rest.
template <class T, class Apply>
void in_whole_vectors(Arrays<T> x, Apply apply) {
  const int rest = kSame<T, float> ? x.count % kLanes : 0, whole = x.count - rest;
  apply(Arrays<T>{x.a, x.b, x.to, whole});
  if (rest == 0) return;
  T a[kLanes] = {}, b[kLanes] = {};
  for (int i = 0; i < rest; ++i) a[i] = x.a[whole + i], b[i] = x.b[whole + i];
  apply(Arrays<T>{a, b, a, kLanes});
  for (int i = 0; i < rest; ++i) x.to[whole + i] = a[i];
}

#define NNC_OF(expression) [=](auto a, [[maybe_unused]] auto b) NNC_INLINE_LAMBDA { return expression; }

template <class V>
NNC_INLINE V gelu(V x, V gate) {
  return x * like(x, 0.5) * (gate + like(x, 1));
}

NNC_INLINE Floats within_one(Floats x) { return at_most(at_least(x, splat(0)), splat(1)); }
NNC_INLINE double within_one(double x) { return smaller(larger(x, 0.), 1.); }

template <class T>
NNC_NOINLINE void apply_exp(Arrays<T> x) {
  x.by_vector(NNC_OF(exp(a)));
}

// clang-format off
template <class T>
void apply_to_reals(const Layer& layer, Arrays<T> x) {
  const double alpha = layer.options.alpha;
  switch (layer.op()) {
    case Op::ATAN2: return x.by_element(NNC_OF(scalar::atan2(a, b)));
    case Op::CEIL: return x.by_vector(NNC_OF(ceil(a)));
    case Op::COS: return x.by_element(NNC_OF(scalar::cos(a)));
    case Op::ELU: return x.by_vector(NNC_OF(select(less(a, like(a, 0)), expm1(a), a)));
    case Op::EXP: return apply_exp(x);
    case Op::FLOOR: return x.by_vector(NNC_OF(floor(a)));
    case Op::FLOOR_DIV: return x.by_element(NNC_OF(scalar::floor(double(a) / double(b))));
    case Op::GELU:
      if (!layer.options.approximate) return x.by_vector(NNC_OF(gelu(a, erf(a * like(a, __builtin_sqrt(0.5))))));
      return x.by_vector(NNC_OF(gelu(a, tanh(a * like(a, 0.7978845608028654) * (a * a * like(a, 0.044715) + like(a, 1))))));
    case Op::HARD_SWISH: return x.by_vector(NNC_OF(a * within_one(a * like(a, 1. / 6) + like(a, 0.5))));
    case Op::LEAKY_RELU: return x.by_vector(NNC_OF(prelu(a, like(a, alpha))));
    case Op::LOG: return x.by_element(NNC_OF(scalar::log(a)));
    case Op::LOGISTIC: return x.by_vector(NNC_OF(sigmoid(a)));
    case Op::ROUND: return x.by_vector(NNC_OF(round(a)));
    case Op::RSQRT: return x.by_vector(NNC_OF(like(a, 1) / sqrt(a)));
    case Op::SIN: return x.by_element(NNC_OF(scalar::sin(a)));
    case Op::SQRT: return x.by_vector(NNC_OF(sqrt(a)));
    case Op::TANH: return x.by_vector(NNC_OF(tanh(a)));
    default: return;
  }
}

template <class T>
void apply_to_integers(const Layer& layer, Arrays<T> x) {
  const T last_bit = T(8 * size_of(layer.output().type) - 1);
  switch (layer.op()) {
    case Op::BITWISE_XOR: return x.by_element(NNC_OF(a ^ b));
    case Op::FLOOR_DIV: return x.by_element(NNC_OF(scalar::div(a, b) - (floor_mod(a, b) != trunc_mod(a, b))));
    case Op::LOGICAL_AND: return x.by_element(NNC_OF(a & b));
    case Op::LOGICAL_NOT: return x.by_element(NNC_OF(!a));
    case Op::LOGICAL_OR: return x.by_element(NNC_OF(a | b));
    case Op::RIGHT_SHIFT: return x.by_element(NNC_OF(a >> smaller(larger(b, T(0)), last_bit)));
    default: return;
  }
}

template <class T>
NNC_NOINLINE void apply_to_numbers(const Layer& layer, Arrays<T> x) {
  switch (layer.op()) {
    case Op::ABS: return x.by_vector(NNC_OF(abs(a)));
    case Op::ADD: case Op::ADD_N: return x.by_vector(NNC_OF(add(a, b)));
    case Op::DIV: return x.by_vector(NNC_OF(div(a, b)));
    case Op::EQUAL: return x.by_element(NNC_OF(a == b));
    case Op::FLOOR_MOD: return x.by_element(NNC_OF(floor_mod(a, b)));
    case Op::GREATER: return x.by_element(NNC_OF(a > b));
    case Op::GREATER_EQUAL: return x.by_element(NNC_OF(a >= b));
    case Op::LESS: return x.by_element(NNC_OF(a < b));
    case Op::LESS_EQUAL: return x.by_element(NNC_OF(a <= b));
    case Op::MAXIMUM: return x.by_vector(NNC_OF(max(a, b)));
    case Op::MINIMUM: return x.by_vector(NNC_OF(min(a, b)));
    case Op::MUL: case Op::SQUARE: return x.by_vector(NNC_OF(mul(a, b)));
    case Op::NEG: return x.by_vector(NNC_OF(neg(a)));
    case Op::NOT_EQUAL: return x.by_element(NNC_OF(a != b));
    case Op::POW: return x.by_element(NNC_OF(scalar::pow(a, b)));
    case Op::PRELU: return x.by_vector(NNC_OF(prelu(a, b)));
    case Op::SIGN: return x.by_vector(NNC_OF(sign(a)));
    case Op::SQUARED_DIFFERENCE: return x.by_vector(NNC_OF(mul(sub(a, b), sub(a, b))));
    case Op::SUB: return x.by_vector(NNC_OF(sub(a, b)));
    default:
      if constexpr (kIsFloat<T>) apply_to_reals(layer, x); else apply_to_integers(layer, x);
  }
}
// clang-format on

}  // namespace

template <class T>
void apply_function(const Layer& layer, const T* const* operands, T* to, int count) {
  if (layer.op() == Op::SELECT || layer.op() == Op::SELECT_V2) {
    for (int i = 0; i < count; ++i) to[i] = operands[1 + (operands[0][i] == 0)][i];
    return;
  }
  const Arrays<T> arrays = {operands[0], operands[layer.inputs.size > 1], to, count};
  in_whole_vectors(arrays, [&](Arrays<T> x) { apply_to_numbers(layer, x); });
}

template void apply_function(const Layer&, const float* const*, float*, int);
template void apply_function(const Layer&, const double* const*, double*, int);
template void apply_function(const Layer&, const int64_t* const*, int64_t*, int);
template void apply_function(const Layer&, const uint64_t* const*, uint64_t*, int);

void exponentiate(float* x, int count) { in_whole_vectors(Arrays<float>{x, x, x, count}, apply_exp<float>); }
void exponentiate(double* x, int count) { in_whole_vectors(Arrays<double>{x, x, x, count}, apply_exp<double>); }

}  // namespace nnc::rt
