/* Row strides through the C API. The model hands back its 2x3x40 pixels, from bgra to rgb, and a float. */
#include <stdlib.h>
#include <string.h>

#include "camera.h"
#include "tests/support/check.h"

enum { kRows = 2 * camera_INPUT_1_HEIGHT, kStride = camera_INPUT_1_ROW_SIZE + 13 };

static camera_model* model;
static float gain = 1, echoed;
static uint8_t rgb[camera_OUTPUT_0_SIZE];

static camera_status run(uint8_t* pixels, size_t size, size_t gain_stride, size_t stride, uint8_t* result) {
  camera_tensor inputs[] = {camera_input(0, &gain), camera_input(1, pixels)};
  camera_tensor outputs[] = {camera_output(0, result), camera_output(1, &echoed)};
  const size_t strides[] = {gain_stride, stride};
  inputs[1].size = size;
  return camera_run_strided(model, inputs, strides, 2, outputs, 2);
}

static int refuses(camera_status status, const char* reason) {
  return status == camera_INVALID_ARGUMENT && strstr(camera_last_error(model), reason);
}

static int holds_rows_of(const uint8_t* pixels, size_t stride) {
  for (size_t k = 0; k < sizeof rgb; ++k) {
    const size_t row = k / 3 / camera_INPUT_1_WIDTH, column = k / 3 % camera_INPUT_1_WIDTH;
    if (rgb[k] != pixels[row * stride + 4 * column + 2 - k % 3]) return 0;
  }
  return 1;
}

int main(void) {
  const size_t size = (kRows - 1) * kStride + camera_INPUT_1_ROW_SIZE;
  uint8_t* pixels = malloc(size);
  for (size_t k = 0; k < size; ++k) pixels[k] = (uint8_t)rand();
  CHECK(camera_create(NULL, &model) == camera_OK);

  CHECK(run(pixels, size, 0, kStride, rgb) == camera_OK && holds_rows_of(pixels, kStride));
  CHECK(run(pixels, size, 0, 0, rgb) == camera_OK && holds_rows_of(pixels, camera_INPUT_1_ROW_SIZE));

  CHECK(refuses(run(pixels, size - 1, 0, kStride, rgb), "rows 173 apart take 1025"));
  CHECK(refuses(run(pixels, camera_INPUT_1_SIZE - 1, 0, 0, rgb), "the size is 959 bytes"));
  CHECK(refuses(run(pixels, size, 0, camera_INPUT_1_ROW_SIZE - 1, rgb), "a row has 160"));
  CHECK(refuses(run(pixels, SIZE_MAX, 0, (size_t)-kStride, rgb), "apart take"));
  CHECK(refuses(run(pixels, size, 4, kStride, rgb), "does not take pixels"));
  CHECK(refuses(run(pixels, size, 0, kStride, pixels + size - 1), "overlaps input 1"));
  camera_destroy(model);
  free(pixels);
  return 0;
}
