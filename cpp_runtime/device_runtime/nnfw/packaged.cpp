#include "nnfw/packaged.h"

#include <stdio.h>

namespace nnc::rt {
namespace {

using Function = const char*(const void* const* inputs, void* const* outputs, void* scratch);

struct Call {
  Function* function;
  Span<void*> data;  // Of the inputs that are not omitted, and then of the outputs.
};

bool skip(const char*& text, const char* start) {
  return strncmp(text, start, strlen(start)) == 0 && (text += strlen(start));
}

// As in "float32[1, 8];-;int32[];".
bool spells(const char* text, Span<Tensor*> tensors) {
  for (const Tensor* tensor : tensors) {
    const bool agrees =
        tensor ? skip(text, name_of(tensor->type)) && skip(text, tensor->shape.text().chars) : skip(text, "-");
    if (!agrees || !skip(text, ";")) return false;
  }
  return !*text;
}

bool spells(const char* text, Bytes bytes) {
  for (const uint8_t byte : bytes) {
    char digits[3];
    snprintf(digits, sizeof digits, "%02x", byte);
    if (!skip(text, digits)) return false;
  }
  return !*text;
}

const Json* find_call(const Package& package, const Layer& layer) {
  for (const Json& call : package.listed("custom-calls")) {
    if (call["code"].is(layer.node->custom_code) && spells(call["options"].text, layer.node->custom_options) &&
        spells(call["inputs"].text, layer.inputs) && spells(call["outputs"].text, layer.outputs)) {
      return &call;
    }
  }
  return nullptr;
}

bool load_library(PackagedKernels& kernels, Error& error) {
  if (kernels.is_forbidden)
    return error.unsupported("its kernel is code in the package; if you trust that, set FORBID_CODE to 0");
  if (kernels.library.is_open()) return true;
  for (const Json& entry : kernels.package.listed("custom-libraries")) {
    if (kernels.library.open(kernels.package, entry, error)) return true;
    if (error.kind() != Error::kUnsupported) return error.within("%s", entry["library"].text);
    log_note("passing over %s: %s", entry["library"].text, error.message());
    error.clear();
  }
  return error.unsupported(
      "the package has no build of its kernel for this device; make one with nnc package --kernel-target");
}

bool infer(Layer& layer, Heap& heap, Error& error) {
  PackagedKernels& kernels = *static_cast<PackagedKernels*>(layer.context);
  if (!load_library(kernels, error)) return false;
  const Json* const listed = find_call(kernels.package, layer);
  if (!listed) return error.unsupported("the package's kernel was built for other shapes; package the model at these");
  const double scratch = (*listed)["scratch"].number;
  if (!(scratch >= 0 && scratch <= double(INT64_MAX / 2))) return error.invalid("its scratch has no possible size");
  Call* const call = heap.make<Call>(error);
  if (!call || !kernels.library.find(call->function, "", (*listed)["function"].text, error)) return false;
  call->data = heap.array<void*>(layer.inputs.size + layer.outputs.size, error);
  layer.context = call, layer.scratch_bytes = uint64_t(scratch);
  return call->data.data;
}

bool run(const Layer& layer, void* scratch, Error& error) {
  const Call& call = *static_cast<Call*>(layer.context);
  void **next = call.data.data, **const outputs = next + layer.inputs.size;
  for (const Tensor* input : layer.inputs) {
    if (input) *next++ = input->data();
  }
  for (size_t k = 0; k < layer.outputs.size; ++k) outputs[k] = layer.output(k).data();
  const char* const failure = call.function(call.data.data, outputs, scratch);
  return !failure || error.invalid("%s", failure);
}

constexpr Operator kDefinition = {Op::CUSTOM, 0, Operator::kAny, Operator::kAny, infer, run};

}  // namespace

bool PackagedKernels::has(const char* code) const {
  for (const Json& entry : package.listed("custom-operators")) {
    if (entry["code"].is(code)) return true;
  }
  return false;
}

void PackagedKernels::define(CustomOperator& custom) { custom.definition = &kDefinition, custom.context = this; }

}  // namespace nnc::rt
