// How both libraries use the CPU. Each key is also an environment variable, with the prefix NNC_.
#pragma once

#include "base/error.h"

namespace nnc::rt {

struct CpuSettings {
  int threads = 1;
  bool reference_kernels = false;

  static bool has(const char* key);
  bool set(const char* key, const char* value, Error& error);
  bool read_environment(Error& error);
};

}  // namespace nnc::rt
