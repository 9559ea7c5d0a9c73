#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

namespace nnc::rt {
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
