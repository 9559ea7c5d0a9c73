// Whether this processor can run the network. The compiler's own builtin would bring a static constructor along.
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__arm__) || defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "model/report.h"

namespace nnc {
namespace {

#if defined(__x86_64__)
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
#elif defined(__arm__) || defined(__aarch64__)
// Only the kernel may ask an ARM processor. The bits are those of its <asm/hwcap.h>, which a sysroot may lack.
struct Processor {
  static bool has(int bit) { return getauxval(AT_HWCAP) >> bit & 1; }

#if defined(__arm__)
  bool neon = has(12), vfpv4 = has(16), idiva = has(17);
#else
  bool asimd = has(1), asimddp = has(20);
#endif
};
#endif

[[maybe_unused]] void require_feature(Report& report, bool present, const char* feature, const char* target) {
  if (present) return;
  if (report.failed()) return report.append(", %s", feature);
  report.add("this library was compiled for %s; compile for a lower --target, as this processor or its system lacks %s",
             target, feature);
}

}  // namespace
}  // namespace nnc
