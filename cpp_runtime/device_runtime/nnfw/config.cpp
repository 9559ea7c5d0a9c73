#include "nnfw/config.h"

#include <stdlib.h>

#include "base/switch.h"

namespace nnc::rt {

bool Config::set(const char* key, const char* value, Error& error) {
  if (CpuSettings::has(key)) return CpuSettings::set(key, value, error);
  if (strcmp(key, "FORBID_CODE") == 0) {
    bool forbids = false;
    if (!read_switch(key, value, forbids, error)) return false;
    return (forbids || !forbids_code) ? (forbids_code = forbids, true) : error.invalid("code stays forbidden");
  }
  return BackendSettings::has(key) ? backends.set(key, value, error) : error.invalid("there is no setting '%s'", key);
}

bool Config::read_environment(Error& error) {
  const char* const forbids = getenv("NNC_FORBID_CODE");
  if (forbids && *forbids && !set("FORBID_CODE", forbids, error)) return error.within("$NNC_FORBID_CODE");
  return CpuSettings::read_environment(error) && backends.read_environment(error);
}

}  // namespace nnc::rt
