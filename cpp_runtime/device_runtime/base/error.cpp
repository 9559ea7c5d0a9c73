#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace nnc::rt {

#define NNC_FAIL(method, kind)                         \
  bool Error::method(const char* format, ...) {        \
    if (kind_ != kNone) return false;                  \
    kind_ = kind;                                      \
    va_list arguments;                                 \
    va_start(arguments, format);                       \
    vsnprintf(message_, kCapacity, format, arguments); \
    va_end(arguments);                                 \
    return false;                                      \
  }
NNC_FAIL(invalid, kInvalid)
NNC_FAIL(unsupported, kUnsupported)
NNC_FAIL(device, kDevice)

bool Error::out_of_memory() {
  if (kind_ == kNone) kind_ = kOutOfMemory, strcpy(message_, "out of memory");
  return false;
}

bool Error::within(const char* format, ...) {
  char both[2 * kCapacity];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(both, kCapacity / 2, format, arguments);
  va_end(arguments);
  strcat(strcat(both, ": "), message_);
  memcpy(message_, both, strnlen(both, kCapacity - 1) + 1);
  message_[kCapacity - 1] = 0;
  return false;
}

namespace {

void print(int level, const char* format, va_list arguments) {
  const char* const wanted = getenv("NNC_LOG_LEVEL");
  if (level > (wanted && *wanted ? atoi(wanted) : 1)) return;
  char line[1024];
  vsnprintf(line, sizeof line, format, arguments);
  for (char* letter = line; *letter; ++letter) {
    if (static_cast<unsigned char>(*letter) < ' ') *letter = '?';  // Names from a model must not steer the terminal.
  }
  fprintf(stderr, "nnfw: %s\n", line);
}

}  // namespace

#define NNC_LOG(function, level)           \
  void function(const char* format, ...) { \
    va_list arguments;                     \
    va_start(arguments, format);           \
    print(level, format, arguments);       \
    va_end(arguments);                     \
  }
NNC_LOG(log_failure, 1)
NNC_LOG(log_note, 2)

}  // namespace nnc::rt
