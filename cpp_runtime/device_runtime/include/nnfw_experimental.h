/* The rest of the native API: what ONE keeps outside nnfw.h, and then nnc's own additions. */
#ifndef NNFW_EXPERIMENTAL_H
#define NNFW_EXPERIMENTAL_H

#include "nnfw.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Dense and row-major. An input that the model omits has rank 0 and no allocation. */
typedef struct {
  nnfw_tensorinfo type;
  void* allocation;
} nnfw_operand;

typedef struct {
  size_t ninputs;
  nnfw_operand* inputs;
  size_t noutputs;
  nnfw_operand* outputs;
} nnfw_custom_kernel_params;

/* Fills the outputs, which have the shapes that the model declares. `userdata` is the operator's custom options. */
typedef void (*nnfw_custom_eval)(nnfw_custom_kernel_params* params, char* userdata, size_t userdata_size);

typedef struct {
  nnfw_custom_eval eval_function;
} custom_kernel_registration_info;

/* Before nnfw_prepare. `id` is the operator's custom code; nnc's suffix "@onnx:DOMAIN" may be left out. The kernel
 * comes before an earlier one, and before any in the package. */
NNFW_STATUS nnfw_register_custom_op_info(nnfw_session* session, const char* id, custom_kernel_registration_info* info);

/* The first input or output that has that name in the model's signature, or else as a tensor. */
NNFW_STATUS nnfw_input_tensorindex(nnfw_session* session, const char* tensorname, uint32_t* index);
NNFW_STATUS nnfw_output_tensorindex(nnfw_session* session, const char* tensorname, uint32_t* index);

/* As nnfw_load_model_from_file, from a copy of the bytes of a model or of a zip. */
NNFW_STATUS nnfw_load_circle_from_buffer(nnfw_session* session, uint8_t* buffer, size_t size);

/* Before nnfw_prepare. It overrides the environment variable NNC_<key>, unless that is NNC_FORBID_CODE=1. */
NNFW_STATUS nnfw_set_config(nnfw_session* session, const char* key, const char* value);

/* ---- Only in nnc ---- */

/* Why the session's last failed call failed. The text lives in the session. */
const char* nnfw_last_error(const nnfw_session* session);

/* The path in the package of the compiled artifact that a prepared session runs, or NULL if it runs the graph. */
const char* nnfw_artifact_in_use(const nnfw_session* session);

/* After nnfw_prepare: puts the model's variables back to their start. */
NNFW_STATUS nnfw_reset_state(nnfw_session* session);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
