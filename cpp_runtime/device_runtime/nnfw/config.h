// A session's settings. Each key is also an environment variable, with the prefix NNC_.
#pragma once

#include "cpu/settings.h"
#include "gpu/settings.h"

namespace nnc::rt {

struct Config : CpuSettings {
  bool forbids_code = false;
  BackendSettings backends;

  bool set(const char* key, const char* value, Error& error);
  bool read_environment(Error& error);
};

}  // namespace nnc::rt
