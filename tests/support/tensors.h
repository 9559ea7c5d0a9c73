/* The tensors of the library `model`, each in an allocation of exactly its size, so that ASan sees a stray access. */
#pragma once

#include <string.h>

#include "check.h"
#include "model.h"

typedef struct {
  model_tensor inputs[model_INPUT_COUNT + 1], outputs[model_OUTPUT_COUNT];
} Tensors;

/* The file holds the inputs one after another. */
static Tensors* read_tensors(const char* path) {
  Tensors* tensors = malloc(sizeof(Tensors));
  FILE* file = fopen(path, "rb");
  CHECK(tensors && file);
  for (size_t k = 0; k != model_INPUT_COUNT; ++k) {
    const size_t size = model_input(k, NULL).size;
    tensors->inputs[k] = model_input(k, malloc(size));
    CHECK(fread(tensors->inputs[k].data, 1, size, file) == size);
  }
  for (size_t k = 0; k != model_OUTPUT_COUNT; ++k) {
    tensors->outputs[k] = model_output(k, malloc(model_output(k, NULL).size));
  }
  fclose(file);
  return tensors;
}

static void run_on(model_model* model, Tensors* tensors) {
  const model_status status =
      model_run(model, tensors->inputs, model_INPUT_COUNT, tensors->outputs, model_OUTPUT_COUNT);
  if (status != model_OK) fprintf(stderr, "%s\n", model_last_error(model));
  CHECK(status == model_OK);
}

/* Appends the inputs and the outputs to the file, and frees them. */
static void write_tensors(Tensors* tensors, FILE* file) {
  for (size_t k = 0; k != model_INPUT_COUNT + model_OUTPUT_COUNT; ++k) {
    const model_tensor tensor =
        k + 1 <= model_INPUT_COUNT ? tensors->inputs[k] : tensors->outputs[k - model_INPUT_COUNT];
    CHECK(fwrite(tensor.data, 1, tensor.size, file) == tensor.size);
    free(tensor.data);
  }
  free(tensors);
}
