// A thread's floating-point mode: rounding, and whether denormals are flushed. Helping threads borrow the
// caller's, so that a result does not depend on who computed it.
#pragma once

#include <stdint.h>

namespace nnc {
namespace {

#if defined(__SSE__)
inline uintptr_t float_mode() { return __builtin_ia32_stmxcsr() & ~0x3fu; }  // Without the exception flags.
inline void set_float_mode(uintptr_t mode) { __builtin_ia32_ldmxcsr(unsigned(mode)); }
#elif defined(__aarch64__)
inline uintptr_t float_mode() {
  uintptr_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(uintptr_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#elif defined(__arm__) && defined(__ARM_FP)
inline uintptr_t float_mode() {
  uintptr_t status;
  asm volatile("vmrs %0, fpscr" : "=r"(status));
  return status & 0x07ffff00;  // Without the condition, saturation and exception flags.
}
inline void set_float_mode(uintptr_t mode) { asm volatile("vmsr fpscr, %0" : : "r"(mode)); }
#else
inline uintptr_t float_mode() { return 0; }
inline void set_float_mode(uintptr_t) {}
#endif

}  // namespace
}  // namespace nnc
