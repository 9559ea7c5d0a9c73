#include "nnapi/object.h"

#include <stdarg.h>
#include <stdio.h>

namespace nnc::rt::nnapi {

int fail(int code, const char* format, ...) {
  char message[640];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  log_failure("%s", message);
  return code;
}

int fail(int code, const Error& error) {
  return fail(error.kind() == Error::kOutOfMemory ? ANEURALNETWORKS_OUT_OF_MEMORY : code, "%s", error.message());
}

int null_argument(const char* function) {
  return fail(ANEURALNETWORKS_UNEXPECTED_NULL, "%s was passed NULL", function);
}

int check_finished(State state, const char* object) {
  if (state == State::kFinished) return ANEURALNETWORKS_NO_ERROR;
  return fail(ANEURALNETWORKS_BAD_STATE, "the %s %s", object, state == State::kOpen ? "is not finished" : "is invalid");
}

}  // namespace nnc::rt::nnapi
