/* The native API of nnc's device runtime. Its names, numbers and layouts are those of Samsung's ONE, so a program
 * that was built for either library runs with the other. This is C99 and C++; link with -lnnfw.
 *
 *   nnfw_session* session;
 *   nnfw_create_session(&session);
 *   nnfw_load_model_from_file(session, "model.nnpackage");
 *   nnfw_prepare(session);
 *   nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, image, sizeof image);
 *   nnfw_set_output(session, 0, NNFW_TYPE_TENSOR_FLOAT32, scores, sizeof scores);
 *   nnfw_run(session);
 *   nnfw_close_session(session);
 *
 * Sessions are independent; use each from one thread at a time. A call that fails leaves its session usable. */
#ifndef NNFW_H
#define NNFW_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct nnfw_session nnfw_session;

typedef enum {
  NNFW_STATUS_NO_ERROR = 0,
  NNFW_STATUS_ERROR = 1,
  NNFW_STATUS_UNEXPECTED_NULL = 2,
  NNFW_STATUS_INVALID_STATE = 3, /* The call comes too early or too late. */
  NNFW_STATUS_OUT_OF_MEMORY = 4,
  NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE = 5,
  NNFW_STATUS_DEPRECATED_API = 6 /* Only ONE returns it. */
} NNFW_STATUS;

/* A model's 8- and 16-bit integers have the QUANT types, with or without a scale. */
typedef enum {
  NNFW_TYPE_TENSOR_FLOAT32 = 0,
  NNFW_TYPE_TENSOR_INT32 = 1,
  NNFW_TYPE_TENSOR_QUANT8_ASYMM = 2,
  NNFW_TYPE_TENSOR_BOOL = 3,  /* One byte. */
  NNFW_TYPE_TENSOR_UINT8 = 4, /* Accepted for QUANT8_ASYMM. */
  NNFW_TYPE_TENSOR_INT64 = 5,
  NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED = 6,
  NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED = 7,
  /* ONE lacks these. */
  NNFW_TYPE_TENSOR_FLOAT16 = 100,
  NNFW_TYPE_TENSOR_FLOAT64 = 101,
  NNFW_TYPE_TENSOR_UINT16 = 102,
  NNFW_TYPE_TENSOR_UINT32 = 103,
  NNFW_TYPE_TENSOR_UINT64 = 104
} NNFW_TYPE;

typedef enum { NNFW_LAYOUT_NONE = 0, NNFW_LAYOUT_CHANNELS_LAST = 1, NNFW_LAYOUT_CHANNELS_FIRST = 2 } NNFW_LAYOUT;

typedef enum {
  NNFW_INFO_ID_VERSION = 0 /* Of the ONE whose API this follows: 8 bits of major, 16 of minor and 8 of patch. */
} NNFW_INFO_ID;

#define NNFW_MAX_RANK (6)

typedef struct nnfw_tensorinfo {
  NNFW_TYPE dtype;
  int32_t rank;
  int32_t dims[NNFW_MAX_RANK];
} nnfw_tensorinfo;

/* Reads the settings in the environment. On failure *session is NULL. */
NNFW_STATUS nnfw_create_session(nnfw_session** session);

/* Waits for an asynchronous run. `session` may be NULL. */
NNFW_STATUS nnfw_close_session(nnfw_session* session);

/* `session` may be NULL. */
NNFW_STATUS nnfw_query_info_u32(nnfw_session* session, NNFW_INFO_ID id, uint32_t* val);

/* Before nnfw_prepare: the folder of a PROFILE whose path is relative. By default it is the current one. */
NNFW_STATUS nnfw_set_workspace(nnfw_session* session, const char* dir);

/* Once in a session: a package, as a zip or a folder, or a bare Circle or TFLite file. Files are mapped, so replace
 * them only by renaming while the session lives. This verifies the model, and runs none of the package's code. */
NNFW_STATUS nnfw_load_model_from_file(nnfw_session* session, const char* package_file_path);

/* ---- After loading ---- */

NNFW_STATUS nnfw_input_size(nnfw_session* session, uint32_t* number);
NNFW_STATUS nnfw_output_size(nnfw_session* session, uint32_t* number);

/* Until nnfw_prepare an output has the shape that the model declares, and then the one that follows from the inputs. */
NNFW_STATUS nnfw_input_tensorinfo(nnfw_session* session, uint32_t index, nnfw_tensorinfo* tensor_info);
NNFW_STATUS nnfw_output_tensorinfo(nnfw_session* session, uint32_t index, nnfw_tensorinfo* tensor_info);

/* Changes an input's shape; `dtype` is not read. After nnfw_prepare, the next call that needs the new shapes prepares
 * the model again, which also resets its state. */
NNFW_STATUS nnfw_set_input_tensorinfo(nnfw_session* session, uint32_t index, const nnfw_tensorinfo* tensor_info);
NNFW_STATUS nnfw_apply_tensorinfo(nnfw_session* session, uint32_t index, nnfw_tensorinfo tensor_info);

/* CHANNELS_FIRST says that the buffer of a tensor whose shape is [N, H, W, C] is ordered [N, C, H, W]. The runtime then
 * transposes it. Other layouts, and tensors of other ranks, are in the order of their shape. */
NNFW_STATUS nnfw_set_input_layout(nnfw_session* session, uint32_t index, NNFW_LAYOUT layout);
NNFW_STATUS nnfw_set_output_layout(nnfw_session* session, uint32_t index, NNFW_LAYOUT layout);

/* ---- After loading, and before preparing ---- */

/* `type` must be FLOAT32. A quantized tensor then has that type in its nnfw_tensorinfo and in its buffer, and the
 * runtime converts. */
NNFW_STATUS nnfw_set_input_type(nnfw_session* session, uint32_t index, NNFW_TYPE type);
NNFW_STATUS nnfw_set_output_type(nnfw_session* session, uint32_t index, NNFW_TYPE type);

/* "cpu", "opencl", or both with a semicolon between them. */
NNFW_STATUS nnfw_set_available_backends(nnfw_session* session, const char* backends);

/* `op` is an operator's name in Circle or in ONE. */
NNFW_STATUS nnfw_set_op_backend(nnfw_session* session, const char* op, const char* backend);

/* Plans the graph. Only if the setting FORBID_CODE is 0 does it load code from the package: a compiled artifact that
 * fits, or the kernels of custom operators. */
NNFW_STATUS nnfw_prepare(nnfw_session* session);

/* ---- After preparing ---- */

/* A buffer stays set for later runs, which check its length. It may have any alignment, and overlap any other. `type`
 * is the tensor's, or FLOAT32 for a quantized tensor, which the runtime then converts. */
NNFW_STATUS nnfw_set_input(nnfw_session* session, uint32_t index, NNFW_TYPE type, const void* buffer, size_t length);
NNFW_STATUS nnfw_set_output(nnfw_session* session, uint32_t index, NNFW_TYPE type, void* buffer, size_t length);

NNFW_STATUS nnfw_run(nnfw_session* session);

/* Runs on another thread. Leave the buffers alone until nnfw_await, which returns the run's status. In a child that was
 * forked meanwhile, nnfw_await fails and resets the state. */
NNFW_STATUS nnfw_run_async(nnfw_session* session);
NNFW_STATUS nnfw_await(nnfw_session* session);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
