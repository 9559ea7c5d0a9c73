// An x86 processor's features, on any system. The compiler's own builtin would bring a static constructor along.
#pragma once

#include <cpuid.h>

namespace nnc {
namespace {

// Its members are named as in /proc/cpuinfo. An instruction counts only if the system also saves its registers.
struct Processor {
  Processor() {
    unsigned a, b, c, d, saved = 0;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE)) return;
    asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    constexpr unsigned kYmm = 0x06, kZmm = 0xe6;
    if (!(c & bit_AVX) || (saved & kYmm) != kYmm) return;
    fma = c & bit_FMA;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return;
    avx2 = b & bit_AVX2;
    unsigned more = 0, unused;
    if (a >= 1) __get_cpuid_count(7, 1, &more, &unused, &unused, &unused);
    avx_vnni = more >> 4 & 1;  // Older compilers have no names for the bits of VNNI.
    if ((saved & kZmm) != kZmm) return;
    avx512_vnni = c >> 11 & 1;
    avx512f = b & bit_AVX512F;
    avx512bw = b & bit_AVX512BW;
    avx512dq = b & bit_AVX512DQ;
    avx512vl = b & bit_AVX512VL;
  }

  bool fma = false, avx2 = false, avx512f = false, avx512bw = false, avx512dq = false, avx512vl = false;
  bool avx_vnni = false, avx512_vnni = false;
};

}  // namespace
}  // namespace nnc
