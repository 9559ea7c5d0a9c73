// A libFuzzer target: any bytes as a zip or a bare model, loaded, prepared and, if the model is small, run.
#include <stdlib.h>
#include <string.h>

#include "nnfw_experimental.h"

namespace {

constexpr uint32_t kMostPorts = 32;
constexpr size_t kMostElements = 4096;

size_t element_size(NNFW_TYPE type) {
  constexpr uint8_t kOnesSizes[] = {4, 4, 1, 1, 1, 8, 1, 2}, kFurtherSizes[] = {2, 8, 2, 4, 8};
  return type < NNFW_TYPE_TENSOR_FLOAT16 ? kOnesSizes[type] : kFurtherSizes[type - NNFW_TYPE_TENSOR_FLOAT16];
}

// Each buffer is exactly as long as its tensor, so that AddressSanitizer sees an overrun.
class Buffers {
 public:
  ~Buffers() {
    while (count_) free(all_[--count_]);
  }

  // Inputs repeat the pattern.
  bool bind(nnfw_session* session, bool is_input, const uint8_t* pattern, size_t pattern_size) {
    uint32_t ports = 0;
    if ((is_input ? nnfw_input_size : nnfw_output_size)(session, &ports) || ports > kMostPorts) return false;
    for (uint32_t k = 0; k < ports; ++k) {
      nnfw_tensorinfo info;
      if ((is_input ? nnfw_input_tensorinfo : nnfw_output_tensorinfo)(session, k, &info)) return false;
      size_t size = 1;
      for (int axis = 0; axis < info.rank; ++axis) size *= size_t(info.dims[axis]);
      if (size > kMostElements) return false;
      size *= element_size(info.dtype);
      uint8_t* const buffer = all_[count_++] = static_cast<uint8_t*>(malloc(size));
      for (size_t at = 0; at < size; ++at) buffer[at] = pattern[at % pattern_size];
      if (is_input ? nnfw_set_input(session, k, info.dtype, buffer, size)
                   : nnfw_set_output(session, k, info.dtype, buffer, size)) {
        abort();
      }
    }
    return true;
  }

 private:
  uint8_t* all_[2 * kMostPorts];
  size_t count_ = 0;
};

void touch_operands(nnfw_custom_kernel_params* parameters, char* options, size_t size) {
  memset(options, 0, size);
  for (size_t k = 0; k < parameters->noutputs; ++k) {
    const nnfw_operand& output = parameters->outputs[k];
    size_t bytes = element_size(output.type.dtype);
    for (int axis = 0; axis < output.type.rank; ++axis) bytes *= size_t(output.type.dims[axis]);
    if (bytes) memset(output.allocation, 1, bytes);
  }
}

// The file is followed by the choices of this run, and by the pattern of its inputs.
struct Trailer {
  uint8_t uses_reference_kernels, resized_axis, extent, pattern[16];
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < sizeof(Trailer)) return 0;
  Trailer trailer;
  memcpy(&trailer, data + (size -= sizeof trailer), sizeof trailer);
  nnfw_session* session;
  custom_kernel_registration_info kernel = {touch_operands};
  if (nnfw_create_session(&session) || nnfw_set_config(session, "FORBID_CODE", "1") ||
      nnfw_set_config(session, "REFERENCE_KERNELS", trailer.uses_reference_kernels & 1 ? "1" : "0") ||
      nnfw_register_custom_op_info(session, "Registered", &kernel)) {
    abort();
  }
  if (!nnfw_load_circle_from_buffer(session, const_cast<uint8_t*>(data), size)) {
    nnfw_tensorinfo info;
    if (trailer.extent && !nnfw_input_tensorinfo(session, 0, &info) && info.rank) {
      info.dims[trailer.resized_axis % info.rank] = trailer.extent;
      nnfw_set_input_tensorinfo(session, 0, &info);
    }
    Buffers buffers;
    if (!nnfw_prepare(session) && buffers.bind(session, true, trailer.pattern, sizeof trailer.pattern) &&
        buffers.bind(session, false, trailer.pattern, 1)) {
      nnfw_run(session);
    }
  }
  return nnfw_close_session(session);
}
