// The elementwise operators on vectors of floats. nnc/ops/elementwise.py has their meaning. The transcendental ones
// are within a few units in the last place, and right for infinities, NaN and results that overflow or underflow.
#pragma once

#include "simd/scalar_math.h"
#include "simd/vector.h"

namespace nnc {
namespace {
namespace vector {

using Mask = decltype(Floats{} < Floats{});

constexpr uint32_t kSignBit = 0x80000000u;
constexpr float kInfinity = __builtin_inff();

NNC_INLINE Bits bits(Floats x) { return bit_cast<Bits>(x); }
NNC_INLINE Floats floats(Bits x) { return bit_cast<Floats>(x); }

NNC_INLINE Mask equal(Floats a, Floats b) { return a == b; }
NNC_INLINE Mask less(Floats a, Floats b) { return a < b; }
NNC_INLINE Mask less_equal(Floats a, Floats b) { return a <= b; }
NNC_INLINE Mask bit_and(Mask a, Mask b) { return a & b; }
NNC_INLINE Mask bit_or(Mask a, Mask b) { return a | b; }
NNC_INLINE Floats select(Mask condition, Floats a, Floats b) { return where(condition, a, b); }

NNC_INLINE Floats add(Floats a, Floats b) { return a + b; }
NNC_INLINE Floats sub(Floats a, Floats b) { return a - b; }
NNC_INLINE Floats mul(Floats a, Floats b) { return a * b; }
NNC_INLINE Floats div(Floats a, Floats b) { return a / b; }
NNC_INLINE Floats neg(Floats x) { return -x; }
NNC_INLINE Floats sqrt(Floats x) { return square_root(x); }
NNC_INLINE Floats abs(Floats x) { return floats(bits(x) & ~kSignBit); }
NNC_INLINE Floats max(Floats a, Floats b) { return where(b == b, at_least(a, b), b); }
NNC_INLINE Floats min(Floats a, Floats b) { return where(b == b, at_most(a, b), b); }
NNC_INLINE Floats prelu(Floats x, Floats slope) { return where(x < splat(0), x * slope, x); }
NNC_INLINE Floats sign(Floats x) { return where(x < splat(0), splat(-1), where(x > splat(0), splat(1), abs(x))); }
NNC_INLINE Floats with_sign_of(Floats x, Floats magnitude) {
  return floats(bits(abs(magnitude)) | (bits(x) & kSignBit));
}

NNC_INLINE Floats round(Floats x) {
  const Floats whole_from = splat(0x1p23f);
  return where(abs(x) < whole_from, with_sign_of(x, abs(x) + whole_from - whole_from), x);
}
NNC_INLINE Floats floor(Floats x) { return where(round(x) > x, round(x) - splat(1), round(x)); }
NNC_INLINE Floats ceil(Floats x) { return -floor(-x); }

// The coefficients run from the highest power down.
template <class... Rest>
NNC_INLINE Floats polynomial(Floats x, float leading, Rest... rest) {
  Floats sum = splat(leading);
  ((sum = mul_add(sum, x, splat(rest))), ...);
  return sum;
}

// exp(x) == 2^n * (1 + fraction), for |x| up to a few hundred.
struct Exponential {
  Bits n;
  Floats fraction;

  NNC_INLINE explicit Exponential(Floats x) {
    const Floats rounder = splat(0x1.8p23f), rounded = mul_add(x, splat(1.44269502f), rounder),
                 whole = rounded - rounder;
    // log(2) in two parts, of which the first multiplies exactly.
    const Floats r = mul_add(whole, splat(-1.42860677e-6f), mul_add(whole, splat(-0.693145752f), x));
    n = bits(rounded) - bits(rounder);
    fraction = mul_add(r * r, polynomial(r, 0.0013882518f, 0.008366601f, 0.0416672f, 0.16666543f, 0.49999997f), r);
  }

  static NNC_INLINE Floats power_of_two(Bits exponent) { return floats((exponent + 127u) << 23); }
};

NNC_INLINE Floats exp(Floats x) {
  // Lanes that vanish are kept out of the arithmetic, where they would make slow denormals.
  const Mask vanishes = x < splat(-104);
  const Exponential e(where(vanishes, splat(0), at_most(x, splat(89))));
  const Bits half = ((e.n + 256u) >> 1) - 128u;  // Two factors reach both ends of the range.
  const Floats first = e.power_of_two(half);
  return where(vanishes, splat(0), mul_add(e.fraction, first, first) * e.power_of_two(e.n - half));
}

// For x <= 0. A result that would be denormal is 0.
NNC_INLINE Floats exp_of_negative(Floats x) {
  const Exponential e(at_least(x, splat(-87.3f)));
  const Floats power = e.power_of_two(e.n);
  return where(x < splat(-87.3f), splat(0), mul_add(e.fraction, power, power));
}

// expm1 for x in [-87, 88].
NNC_INLINE Floats bounded_expm1(Floats x) {
  const Exponential e(x);
  return mul_add(e.fraction, e.power_of_two(e.n), e.power_of_two(e.n) - splat(1));
}

NNC_INLINE Floats expm1(Floats x) {
  const Exponential e(at_most(at_least(x, splat(-20)), splat(89)));
  const Floats half = e.power_of_two(e.n - 1u);
  return mul_add(e.fraction, half, half - splat(0.5f)) * splat(2);
}

// Below -88 the exponential becomes infinite and the result 0.
NNC_INLINE Floats sigmoid(Floats x) {
  const Exponential e(at_most(at_least(-x, splat(-20)), splat(89)));
  return splat(1) / mul_add(e.fraction + splat(1), e.power_of_two(e.n), splat(1));
}

NNC_INLINE Floats tanh(Floats x) {
  const Floats rise = bounded_expm1(at_most(abs(x), splat(10)) * splat(2));
  return with_sign_of(x, rise / (rise + splat(2)));
}

// erf(a) == -expm1(log(erfc(a))), and log(erfc(a)) / a is nearly a straight line.
NNC_INLINE Floats erf(Floats x) {
  const Floats a = at_most(abs(x), splat(4));
  const Floats slope = polynomial(a, -4.0698436e-05f, 0.00038093605f, -0.0012515767f, -0.00020593523f, 0.01932186f,
                                  -0.10281446f, -0.63661647f, -1.1283792f);
  return with_sign_of(x, bounded_expm1(a * slope));
}

// With x == 2^n * m and m within a factor sqrt(2) of 1, log(m) == 2 atanh((m - 1) / (m + 1)).
NNC_INLINE Floats log(Floats x) {
  const Mask tiny = x < splat(0x1p-126f);
  const uint32_t root_half = 0x3f3504f3u;
  const Bits shifted = bits(where(tiny, x * splat(0x1p24f), x)) + (0x3f800000u - root_half);
  const Floats n = floats(shifted >> 23 | 0x4b000000u) - where(tiny, splat(0x1p23f + 151), splat(0x1p23f + 127));
  const Floats m = floats((shifted & 0x7fffffu) + root_half), s = (m - splat(1)) / (m + splat(1));
  const Floats result = mul_add(n, splat(0.693147182f), s * polynomial(s * s, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2.f));
  const Floats special = where(x == splat(0), splat(-kInfinity), where(x < splat(0), splat(__builtin_nanf("")), x));
  return where(bit_and(x > splat(0), x < splat(kInfinity)), result, special);
}

// The quotient undoes the rounding of 1 + x.
NNC_INLINE Floats log1p(Floats x) {
  const Floats sum = x + splat(1);
  return where(bit_or(sum == splat(1), sum == splat(kInfinity)), x, log(sum) * (x / (sum - splat(1))));
}

// The rare functions go through libm, a lane at a time.
template <class Function, class... Operands>
NNC_INLINE Floats by_lane(Function function, Operands... operands) {
  float results[kLanes];
  NNC_ROLLED for (int lane = 0; lane < kLanes; ++lane) results[lane] = function(lane_of(operands, lane)...);
  return load(results);
}

#define NNC_BY_LANE(name)                                                      \
  template <class... Operands>                                                 \
  NNC_NOINLINE Floats name(Operands... operands) {                             \
    return by_lane([](auto... x) { return scalar::name(x...); }, operands...); \
  }
// clang-format off
NNC_BY_LANE(pow) NNC_BY_LANE(floor_mod) NNC_BY_LANE(trunc_mod) NNC_BY_LANE(atan2)
NNC_BY_LANE(sin) NNC_BY_LANE(cos) NNC_BY_LANE(tan) NNC_BY_LANE(asin) NNC_BY_LANE(acos) NNC_BY_LANE(atan)
NNC_BY_LANE(sinh) NNC_BY_LANE(cosh) NNC_BY_LANE(asinh) NNC_BY_LANE(acosh) NNC_BY_LANE(atanh)
// clang-format on
#undef NNC_BY_LANE

}  // namespace vector
}  // namespace
}  // namespace nnc
