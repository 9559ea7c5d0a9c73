// The numbers of Python's random.Random(0), a Mersenne Twister, so that the search takes the compiler's steps.
#pragma once

#include <stdint.h>

namespace nnc::rt::gpu {

class Random {
 public:
  Random() {
    state_[0] = 19650218;
    for (uint32_t k = 1; k < kWords; ++k) state_[k] = 1812433253 * folded(k - 1) + k;
    for (uint32_t turn = 0, k = 1; turn < 2 * kWords - 1; ++turn) {
      state_[k] = turn < kWords ? state_[k] ^ folded(k - 1) * 1664525 : (state_[k] ^ folded(k - 1) * 1566083941) - k;
      if (++k == kWords) state_[0] = state_[kWords - 1], k = 1;
    }
    state_[0] = 0x80000000;
  }

  // In [0, 1).
  double fraction() {
    const double high = word() >> 5, low = word() >> 6;
    return (high * 0x1p26 + low) * 0x1p-53;
  }

  // In [0, count), for a count of at least 1.
  int below(int count) {
    for (;;) {
      if (const uint32_t drawn = word() >> __builtin_clz(uint32_t(count)); drawn < uint32_t(count)) return int(drawn);
    }
  }

 private:
  static constexpr uint32_t kWords = 624;

  uint32_t folded(uint32_t k) const { return state_[k] ^ state_[k] >> 30; }

  uint32_t word() {
    const uint32_t k = next_;
    next_ = (k + 1) % kWords;
    const uint32_t joined = (state_[k] & 0x80000000) | (state_[next_] & 0x7fffffff);
    uint32_t x = state_[k] = state_[(k + 397) % kWords] ^ joined >> 1 ^ (joined & 1) * 0x9908b0df;
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680;
    x ^= x << 15 & 0xefc60000;
    return x ^ x >> 18;
  }

  uint32_t state_[kWords];
  uint32_t next_ = 0;
};

}  // namespace nnc::rt::gpu
