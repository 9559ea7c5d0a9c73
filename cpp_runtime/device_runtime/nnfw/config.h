// A session's settings. Each key is also an environment variable, with the prefix NNC_.
#pragma once

#include "cpu/settings.h"
#include "gpu/settings.h"
#include "package/package.h"

namespace nnc::rt {

struct Config : CpuSettings {
  enum class Code { kNotAllowed, kAllowed, kForbidden, kForbiddenByEnvironment };

  Config() { threads = 0; }  // Until something sets it.

  Code code = Code::kNotAllowed;
  BackendSettings backends;
  const char* workspace = "";

  bool set(const char* key, const char* value, Error& error);
  bool read_environment(Error& error);
  // A package is not trusted, so it may choose only threads and backends. As in ONE, nothing in its file is an error.
  void read_package(Package& package);

  // Takes what is still unset from a package's settings, or else from the defaults.
  bool complete(const Config& packaged, Error& error);
};

}  // namespace nnc::rt
