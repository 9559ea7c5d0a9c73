// A setting that is on or off.
#pragma once

#include <string.h>

#include "base/error.h"

namespace nnc::rt {

inline bool read_switch(const char* key, const char* value, bool& on, Error& error) {
  if (!strcmp(value, "1") || !strcmp(value, "true") || !strcmp(value, "on")) return on = true, true;
  if (!strcmp(value, "0") || !strcmp(value, "false") || !strcmp(value, "off")) return on = false, true;
  return error.invalid("%s must be 0 or 1, not '%.100s'", key, value);
}

}  // namespace nnc::rt
