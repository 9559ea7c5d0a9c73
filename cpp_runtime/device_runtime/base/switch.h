// A setting that is on or off.
#pragma once

#include <string.h>

#include "base/error.h"

namespace nnc::rt {

inline bool read_switch(const char* key, const char* value, bool& on, Error& error) {
  if (!strcasecmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "on")) return on = true, true;
  if (!strcasecmp(value, "0") || !strcasecmp(value, "false") || !strcasecmp(value, "off")) return on = false, true;
  return error.invalid("%s must be 0 or 1, not '%.100s'", key, value);
}

}  // namespace nnc::rt
