#include "nnfw/config.h"

#include <stdlib.h>

#include "base/switch.h"

namespace nnc::rt {
namespace {

constexpr long kMostThreads = 64;

bool read_threads(const char* value, int& threads, Error& error) {
  char* end = nullptr;
  const long count = strtol(value, &end, 10);
  if (end == value || *end || count < -1 || count > kMostThreads) {
    return error.invalid("NUM_THREADS is '%s', not a number up to %ld", value, kMostThreads);
  }
  return threads = count > 0 ? int(count) : 1, true;  // ONE asks for the default with -1.
}

}  // namespace

bool Config::set(const char* key, const char* value, Error& error) {
  if (strcmp(key, "NUM_THREADS") == 0) return read_threads(value, threads, error);
  if (strcmp(key, "REFERENCE_KERNELS") == 0) return read_switch(key, value, reference_kernels, error);
  if (strcmp(key, "FORBID_CODE") == 0) {
    bool forbids = false;
    if (!read_switch(key, value, forbids, error)) return false;
    return (forbids || !forbids_code) ? (forbids_code = forbids, true) : error.invalid("code stays forbidden");
  }
  return BackendSettings::has(key) ? backends.set(key, value, error) : error.invalid("there is no setting '%s'", key);
}

bool Config::read_environment(Error& error) {
  // The first is onert's own.
  static constexpr char kVariables[][24] = {"NUM_THREADS", "NNC_NUM_THREADS", "NNC_REFERENCE_KERNELS",
                                            "NNC_FORBID_CODE"};
  for (const char* const variable : kVariables) {
    const char* const value = getenv(variable);
    const char* const key = variable + (strncmp(variable, "NNC_", 4) == 0 ? 4 : 0);
    if (value && *value && !set(key, value, error)) return error.within("$%s", variable);
  }
  return backends.read_environment(error);
}

}  // namespace nnc::rt
