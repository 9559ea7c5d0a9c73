#include "gpu/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

namespace nnc::rt::gpu {

char* Text::extend(uint64_t bytes) {
  if (failed_ || bytes > uint64_t(PTRDIFF_MAX) / 2 - size_) return failed_ = true, nullptr;
  if (const size_t needed = size_ + size_t(bytes) + 1; needed > capacity_) {
    char* const moved = static_cast<char*>(realloc(data_, needed + needed / 2));
    if (!moved) return failed_ = true, nullptr;
    data_ = moved, capacity_ = needed + needed / 2;
  }
  char* const start = data_ + size_;
  size_ += size_t(bytes);
  return static_cast<char*>(memset(start, 0, size_t(bytes) + 1));
}

void Text::add(const char* format, ...) {
  va_list arguments, again;
  va_start(arguments, format);
  va_copy(again, arguments);
  const size_t length = size_t(vsnprintf(nullptr, 0, format, arguments));
  if (char* const room = extend(length)) vsnprintf(room, length + 1, format, again);
  va_end(again);
  va_end(arguments);
}

void Text::clear() {
  free(data_);
  data_ = nullptr, size_ = capacity_ = 0;
}

}  // namespace nnc::rt::gpu
