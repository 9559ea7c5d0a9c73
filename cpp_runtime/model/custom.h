// Calling a custom operator. `Function` is generated beside the user's source, and describes the tensors to its kernel.
#pragma once

#include "model/call.h"
#include "model/report.h"

namespace nnc {
namespace {
namespace calls {

using CustomFunction = const char* (*)(const void* const* inputs, void* const* outputs, void* scratch);

// The start of the scratch holds the message of a failure, and the rest is the kernel's.
constexpr size_t kCustomMessageBytes = 1024;

template <CustomFunction Function>
bool run_custom(const void* opaque_args, int, int) {
  const Args& args = *static_cast<const Args*>(opaque_args);
  char* const message = static_cast<char*>(args.scratch);
  const char* const failure = Function(args.inputs, args.outputs, message + kCustomMessageBytes);
  if (failure) *reinterpret_cast<const char**>(message) = failure;
  return !failure;
}

// Returns what went wrong, or null.
template <CustomFunction Function>
const char* custom(void* frame, const char* title, const Place* inputs, const Place* outputs, Place parameters,
                   Place scratch) {
  if (call(frame, {run_custom<Function>, 1, 0}, inputs, outputs, parameters, scratch)) return nullptr;
  char* const message = static_cast<char*>(address(*static_cast<RunFrame*>(frame), scratch));
  Report(message, kCustomMessageBytes).add("%s: %s", title, *reinterpret_cast<const char**>(message));
  return message;
}

}  // namespace calls
}  // namespace
}  // namespace nnc
