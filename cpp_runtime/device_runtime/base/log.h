// Lines on the standard error stream. NNC_LOG_LEVEL is 0 for none, 1 (the default) for failures, and 2 for notes too.
#pragma once

#include "base/error.h"

namespace nnc::rt {

NNC_MESSAGE(1) void log_failure(const char* format, ...);
NNC_MESSAGE(1) void log_note(const char* format, ...);

}  // namespace nnc::rt
