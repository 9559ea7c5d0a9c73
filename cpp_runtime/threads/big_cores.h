// Finding the big cores of a big.LITTLE chip. A little core takes several times as long over a range, and the others
// wait for it at the end of every layer.
#pragma once

#include <stdint.h>
#include <stdio.h>

namespace nnc {
namespace {

class CoreSpeeds {
 public:
  // `attribute` is a file that each processor's folder has. If one of them lacks it, none counts as big.
  CoreSpeeds(const char* folder, const char* attribute, uint64_t processors) {
    for (int processor = 0; processor < 64; ++processor) {
      if (!(processors >> processor & 1)) continue;
      speeds_[processor] = read(folder, processor, attribute);
      if (speeds_[processor] < slowest_) slowest_ = speeds_[processor];
    }
  }

  // All but the slowest kind, so that a chip with three kinds keeps its middle cores. Cores of one kind can differ a
  // little.
  uint64_t big() const {
    uint64_t found = 0;
    for (int processor = 0; processor < 64; ++processor) {
      if (slowest_ && speeds_[processor] * 10 > slowest_ * 11) found |= uint64_t(1) << processor;
    }
    return found;
  }

 private:
  static uint32_t read(const char* folder, int processor, const char* attribute) {
    char path[512];
    snprintf(path, sizeof path, "%s/cpu%d/%s", folder, processor, attribute);
    FILE* file = fopen(path, "re");
    if (!file) return 0;
    unsigned speed;
    if (fscanf(file, "%u", &speed) != 1) speed = 0;
    fclose(file);
    return speed;
  }

  uint64_t speeds_[64] = {};
  uint64_t slowest_ = UINT32_MAX;
};

// The big ones among `allowed`; 0 if the cores are all alike, or if there is not a big one for each thread.
[[maybe_unused]] uint64_t big_cores(uint64_t allowed, int threads, const char* folder = "/sys/devices/system/cpu") {
  uint64_t big = CoreSpeeds(folder, "cpu_capacity", allowed).big();
  if (!big) big = CoreSpeeds(folder, "cpufreq/cpuinfo_max_freq", allowed).big();  // Old kernels know no capacities.
  return __builtin_popcountll(big) >= threads ? big : 0;
}

}  // namespace
}  // namespace nnc
