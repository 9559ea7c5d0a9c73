// From a kernel's template to a Kernel.
#pragma once

#include "cpu/kernels.h"
#include "kernels/args.h"
#include "kernels/elements.h"
#include NNC_PAIR_HEADER

namespace nnc {
namespace {

static_assert(kLanes == NNC_LANES);

struct Clamp {
  static constexpr int arity = 1;
  static constexpr bool is_short = true;
  float low, high;

  NNC_INLINE explicit Clamp(const rt::Geometry& g) : low(g.low), high(g.high) {}
  NNC_INLINE Floats apply(const Floats* x) const { return at_most(at_least(x[0], splat(low)), splat(high)); }
};

struct AddAndClamp : Clamp {
  static constexpr int arity = 2;

  using Clamp::Clamp;
  NNC_INLINE Floats apply(const Floats* x) const {
    const Floats sum = x[0] + x[1];
    return Clamp::apply(&sum);
  }
};

struct IntegerClamp {
  static constexpr int arity = 1;
  static constexpr bool is_short = true;
  int32_t low, high, zero;

  NNC_INLINE explicit IntegerClamp(const rt::Geometry& g) : low(int(g.low)), high(int(g.high)), zero(g.output_zero) {}
  NNC_INLINE Ints apply(const Ints* x) const {
    return integers::min(integers::max(x[0], splat_as(low)), splat_as(high));
  }
};

struct RequantizeAndClamp : IntegerClamp {
  static constexpr int arity = 2;
  static constexpr bool is_short = false;

  using IntegerClamp::IntegerClamp;
  NNC_INLINE Ints apply(const Ints* x) const {
    const Ints steps = integers::requantize(x[0], bit_cast<Floats>(x[1]), splat_as(zero));
    return IntegerClamp::apply(&steps);
  }
};

template <class Byte>
using Requantizing = Typed<RequantizeAndClamp, Byte, int32_t, float>;

// A type derived from this can fix more of the geometry, with static members of the same names.
template <class Formula>
struct With : rt::Geometry {
  // Their cost would be a branch in the innermost loop.
  static constexpr bool prefetch_input = false, prefetch_output = false;
  Formula formula;

  NNC_INLINE explicit With(const rt::Geometry& g) : rt::Geometry(g), formula(g) {}
};

template <class Instance>
Instance bound_to(const rt::Geometry& g) {
  return {decltype(Instance::g)(g)};
}

template <class Instance>
constexpr rt::Kernel kErased = {
    [](const rt::Geometry& g) { return bound_to<Instance>(g).items(); },
    [](const rt::Geometry& g) { return scratch_of(bound_to<Instance>(g)); },
    [](const rt::Geometry& g, const rt::Operands& operands, void* scratch, int begin, int end) {
      const void* const inputs[] = {operands.input, operands.operand};
      bound_to<Instance>(g).run({inputs, &operands.output, operands.parameters, scratch}, begin, end);
    }};

}  // namespace
}  // namespace nnc
