#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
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

}  // namespace nnc::rt
