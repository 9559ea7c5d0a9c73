#include "cpu/settings.h"

#include <stdlib.h>

#include "base/switch.h"
#include "plan/step.h"

namespace nnc::rt {
namespace {

bool read_threads(const char* value, int& threads, Error& error) {
  char* end = nullptr;
  const long count = strtol(value, &end, 10);
  if (end == value || *end || count < -1 || count > Workers::kMostThreads) {
    return error.invalid("NUM_THREADS is '%s', not a number up to %d", value, Workers::kMostThreads);
  }
  return threads = count > 0 ? int(count) : 1, true;  // ONE asks for the default with -1.
}

}  // namespace

bool CpuSettings::has(const char* key) { return !strcmp(key, "NUM_THREADS") || !strcmp(key, "REFERENCE_KERNELS"); }

bool CpuSettings::set(const char* key, const char* value, Error& error) {
  if (strcmp(key, "NUM_THREADS") == 0) return read_threads(value, threads, error);
  return read_switch(key, value, reference_kernels, error);
}

bool CpuSettings::read_environment(Error& error) {
  // The first is onert's own.
  static constexpr char kVariables[][24] = {"NUM_THREADS", "NNC_NUM_THREADS", "NNC_REFERENCE_KERNELS"};
  for (const char* const variable : kVariables) {
    const char* const value = getenv(variable);
    const char* const key = variable + (strncmp(variable, "NNC_", 4) == 0 ? 4 : 0);
    if (value && *value && !set(key, value, error)) return error.within("$%s", variable);
  }
  return true;
}

}  // namespace nnc::rt
