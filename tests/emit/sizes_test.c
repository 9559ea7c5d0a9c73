/* The C API of tests/support/sized_model.py. Each buffer is exactly as large as it claims, for the sanitizers. */
#include <string.h>

#include "check.h"
#include "model.h"

enum { X, MASK, K, IMAGE };
enum { HISTORY, COUNTED, RGB, NOISE };
enum { kStride = 11, kHeight = 5, kWidth = 2 };

static model_model* model;
static model_tensor in[model_INPUT_COUNT], out[model_OUTPUT_COUNT];
static size_t strides[model_INPUT_COUNT] = {0, 0, 0, kStride};

static void give(model_tensor* tensor, size_t size) {
  free(tensor->data);
  tensor->data = size ? memset(malloc(size), 7, size) : NULL;
  tensor->size = size;
}

static void prepare(int n, int past, int k) {
  give(&in[X], 8 * (size_t)n), give(&in[MASK], 4 * (size_t)(past + n)), give(&in[K], 4);
  give(&in[IMAGE], (kHeight - 1) * kStride + 4 * kWidth);
  for (size_t i = 0; i < in[IMAGE].size; ++i) ((uint8_t*)in[IMAGE].data)[i] = (uint8_t)i;
  in[X].shape[1] = n, in[MASK].shape[0] = past + n, *(int32_t*)in[K].data = k;
  in[IMAGE].shape[1] = kHeight, in[IMAGE].shape[2] = kWidth;
  give(&out[HISTORY], 8 * (size_t)(past + n)), give(&out[COUNTED], 4 * (size_t)(k + 1));
  give(&out[RGB], 3 * kHeight * kWidth), give(&out[NOISE], 4 * (size_t)n);
}

static model_status run(void) { return model_run_strided(model, in, strides, 4, out, 4); }

static int says(const char* words) {
  if (strstr(model_last_error(model), words)) return 1;
  fprintf(stderr, "the error is: %s\n", model_last_error(model));
  return 0;
}

static int refuses(const char* words) { return run() == model_INVALID_ARGUMENT && says(words); }

static void exact_buffers_suffice(int n, int past, int k) {
  prepare(n, past, k);
  out[HISTORY].rank = -1;
  CHECK(run() == model_OK && !*model_last_error(model));
  CHECK(out[HISTORY].rank == 2 && out[HISTORY].shape[0] == 2 && out[HISTORY].shape[1] == past + n);
  CHECK(out[COUNTED].shape[0] == k + 1 && out[COUNTED].size == 4 * (size_t)(k + 1));
  for (int i = 0; i <= k; ++i) CHECK(((int32_t*)out[COUNTED].data)[i] == (i ? i - 1 : 2 * k));
  for (int i = 0; i < 3 * kHeight * kWidth; ++i) {
    CHECK(((uint8_t*)out[RGB].data)[i] == i / 3 / kWidth * kStride + i / 3 % kWidth * 4 + 2 - i % 3);
  }
}

static void every_problem_is_listed(int past) {
  prepare(2, past, 3);
  ++in[MASK].shape[0], in[IMAGE].shape[1] = 4, in[IMAGE].shape[2] = 0, in[K].type = model_FLOAT32, --in[X].size;
  CHECK(refuses("input 1 'mask': axis 0 has") && says("is 4, but must be 2 to 8 in steps of 3") && says("w is 0"));
  CHECK(says("the type is float32") && says("the size is 15 bytes, but [2x2] takes 16"));
  CHECK(*(char*)out[HISTORY].data == 7 && *(char*)out[NOISE].data == 7);
  in[K].type = model_INT32;

  prepare(2, past, 3);
  --in[IMAGE].size, in[X].rank = 3;
  CHECK(refuses("rows 11 apart take 52") && says("not [2xn]"));
  in[X].rank = 2;
  CHECK(model_run(model, NULL, 4, NULL, 4) == model_INVALID_ARGUMENT && says("inputs is null"));
  CHECK(model_run(model, in, 1, out, 1) == model_INVALID_ARGUMENT && says("the output count is 1"));
  CHECK(model_run(NULL, in, 4, out, 4) == model_INVALID_ARGUMENT);
}

static void wild_extents_are_refused(int past) {
  const int32_t wild[] = {INT32_MIN, -1, 1 << 30, INT32_MAX};
  for (int k = 0; k < model_INPUT_COUNT; ++k) {
    for (int axis = 0; axis < 4 * in[k].rank; ++axis) {
      prepare(2, past, 3);
      const model_tensor right = in[k];
      in[k].shape[axis / 4] = wild[axis % 4], in[k].size = SIZE_MAX;
      CHECK(run() == model_INVALID_ARGUMENT);
      in[k] = right;
    }
  }
}

static void a_small_output_is_not_written(int past) {
  prepare(2, past, 3);
  give(&out[HISTORY], 4);
  CHECK(refuses("output 0 'history': the size is 4 bytes") && out[HISTORY].shape[1] == past + 2);
  for (size_t size = 0; size <= 12; size += 12) {
    prepare(2, past, 3);
    give(&out[COUNTED], size);
    CHECK(refuses("but [4] takes 16") && out[COUNTED].shape[0] == 4 && (!size || *(char*)out[COUNTED].data == 7));
  }
  *(int32_t*)in[K].data = 8;
  CHECK(run() == model_INVALID_DATA && says("kept"));
}

static float first_draw(const model_options* options) {
  CHECK(model_create(options, &model) == model_OK);
  exact_buffers_suffice(1, 0, 0);
  model_destroy(model);
  return *(float*)out[NOISE].data;
}

int main(void) {
  CHECK(model_SIZE_COUNT == 4 && !strcmp(model_SIZE_0_NAME, "n") && model_SIZE_0_MOST == 6);
  CHECK(!strcmp(model_SIZE_2_NAME, "h */ \"%s\\?\?/\n") && model_SIZE_2_LEAST == 2 && model_SIZE_2_STEP == 3);
  CHECK(model_OUTPUT_0_ELEMENTS == 2 * 15 && model_OUTPUT_1_SIZE == 4 * 8 && model_INPUT_3_HEIGHT == 8);
  for (size_t k = 0; k < 4; ++k) in[k] = model_input(k, NULL), out[k] = model_output(k, NULL);

  const float unseeded = first_draw(NULL);
  CHECK(first_draw(&(model_options){.seed = 1}) != unseeded);
  CHECK(first_draw(&(model_options){.size = offsetof(model_options, seed), .seed = 1}) == unseeded);

  CHECK(model_create(&(model_options){.threads = 2}, &model) == model_OK);
  exact_buffers_suffice(0, 0, 0);
  exact_buffers_suffice(6, 0, 7);
  const size_t size = model_current_state_size(model);
  char *before = malloc(size), *after = malloc(size);
  CHECK(size < model_STATE_SIZE && model_save_state(model, before, size - 1) == model_INVALID_ARGUMENT);
  CHECK(model_save_state(model, before, size) == model_OK);
  every_problem_is_listed(6);
  wild_extents_are_refused(6);
  a_small_output_is_not_written(6);
  CHECK(model_save_state(model, after, size) == model_OK && !memcmp(before, after, size));

  exact_buffers_suffice(4, 6, 1);
  prepare(1, 10, 1);
  CHECK(refuses("state 'cache': past is 10"));
  CHECK(model_restore_state(model, before, size) == model_OK);
  exact_buffers_suffice(1, 6, 2);
  model_destroy(model);
  free(before), free(after);
  return 0;
}
