/* run_package PACKAGE INPUTS OUTPUTS: one run. Each file has its tensors one after another, as float32 or bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "nnfw_experimental.h"

enum { kMostOutputs = 256 };

static size_t bytes_of(const nnfw_tensorinfo* info) {
  size_t bytes = info->dtype == NNFW_TYPE_TENSOR_FLOAT32 ? sizeof(float) : 1;
  for (int axis = 0; axis < info->rank; ++axis) bytes *= (size_t)info->dims[axis];
  return bytes;
}

int main(int count, char** arguments) {
  nnfw_session* session;
  nnfw_tensorinfo info;
  uint32_t inputs, outputs;
  void* results[kMostOutputs];
  if (count != 4) return 2;
  FILE *in = fopen(arguments[2], "rb"), *out = fopen(arguments[3], "wb");
  if (!in || !out || nnfw_create_session(&session) || nnfw_load_model_from_file(session, arguments[1]) ||
      nnfw_prepare(session) || nnfw_input_size(session, &inputs) || nnfw_output_size(session, &outputs) ||
      outputs > kMostOutputs) {
    return 1;
  }
  for (uint32_t k = 0; k < inputs; ++k) {
    if (nnfw_input_tensorinfo(session, k, &info)) return 1;
    void* const data = malloc(bytes_of(&info));
    if (fread(data, bytes_of(&info), 1, in) != 1 || nnfw_set_input(session, k, info.dtype, data, bytes_of(&info)))
      return 1;
  }
  for (uint32_t k = 0; k < outputs; ++k) {
    if (nnfw_output_tensorinfo(session, k, &info)) return 1;
    if (nnfw_set_output(session, k, info.dtype, results[k] = malloc(bytes_of(&info)), bytes_of(&info))) return 1;
  }
  if (nnfw_run_async(session) || nnfw_await(session)) return 1;
  for (uint32_t k = 0; k < outputs; ++k) {
    if (nnfw_output_tensorinfo(session, k, &info) || fwrite(results[k], bytes_of(&info), 1, out) != 1) return 1;
  }
  printf("%s", nnfw_artifact_in_use(session) ? nnfw_artifact_in_use(session) : "graph");
  return nnfw_close_session(session) || fclose(out);
}
