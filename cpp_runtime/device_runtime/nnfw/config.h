// A session's settings. Each key is also an environment variable, with the prefix NNC_.
#pragma once

#include "gpu/settings.h"

namespace nnc::rt {

struct Config {
  int threads = 1;
  bool reference_kernels = false;
  bool forbids_code = false;
  BackendSettings backends;

  bool set(const char* key, const char* value, Error& error);
  bool read_environment(Error& error);
};

}  // namespace nnc::rt
