// The kernels need IEEE 754 arithmetic: they round by adding and subtracting, test for NaN and infinity, and order
// their sums. Compiler options can take it away, and so can the processor's mode: see threads/float_mode.h. Include it
// before the kernels.
#pragma once

#include <stdint.h>

#define NNC_FAST_MATH_ERROR "fast math would give wrong results: add -fno-fast-math as the last option for this file"

namespace nnc {

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__)
static_assert(false, NNC_FAST_MATH_ERROR);
#endif

// Never defined.
#if __has_attribute(error)
__attribute__((error(NNC_FAST_MATH_ERROR)))
#endif
__attribute__((visibility("hidden"))) void compile_with_fno_fast_math();

namespace {

#ifdef __OPTIMIZE__
__attribute__((always_inline)) inline uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }

// Clang has no macro for most parts of fast math, such as -funsafe-math-optimizations. Each of these is a constant
// only if the optimiser takes a liberty.
__attribute__((used)) void refuse_fast_math(float x) {
  const uint32_t reordered = bits_of(x + 3 - x), inverted = bits_of(x / 3) - bits_of(x * (1.0f / 3));
  const bool is_nan = x != x, is_infinite = __builtin_fabsf(x) == __builtin_inff();
  if (__builtin_constant_p(reordered) || __builtin_constant_p(inverted) || __builtin_constant_p(is_nan) ||
      __builtin_constant_p(is_infinite)) {
    compile_with_fno_fast_math();
  }
}
#elif __clang_major__ >= 11
// Without the optimiser nothing shows, yet the code generator still reorders. These hold for the code that follows.
#pragma clang fp reassociate(off)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"  // Older versions have it only for x86.
#pragma float_control(precise, on)
#pragma clang diagnostic pop
#endif

}  // namespace
}  // namespace nnc
