/* Prints a line for each 10 ms of sound: how sure the model is that something can be heard.
 *
 *   stream [--resume STATE] [--suspend STATE] RECORDING...
 *
 * A recording is raw 16-bit mono samples at 16 kHz, and "-" is standard input. The library keeps the model's state from
 * frame to frame. Each recording starts afresh, but the first may resume where an earlier run suspended its last. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "activity.h"

enum { FRAME = activity_INPUT_0_ELEMENTS };

static void fail(const char* subject, const char* problem) {
  fprintf(stderr, "stream: %s: %s\n", subject, problem);
  exit(1);
}

static FILE* open_file(const char* path, const char* mode) {
  FILE* file = fopen(path, mode);
  if (!file) fail(path, "cannot open it");
  return file;
}

static void listen_to(activity_model* model, const char* path) {
  FILE* recording = strcmp(path, "-") == 0 ? stdin : open_file(path, "rb");
  int16_t samples[FRAME];
  float frame[FRAME], result;
  activity_tensor input = activity_input(0, frame), output = activity_output(0, &result);

  while (fread(samples, sizeof samples, 1, recording) == 1) {
    for (int i = 0; i < FRAME; ++i) frame[i] = samples[i] / 32768.0f;
    if (activity_run(model, &input, 1, &output, 1) != activity_OK) fail(path, activity_last_error(model));
    printf("%.6f\n", result);
    fflush(stdout);
  }
  if (ferror(recording)) fail(path, "cannot read it");
  if (recording != stdin) fclose(recording);
}

static void resume(activity_model* model, const char* path) {
  char state[activity_STATE_SIZE];
  FILE* file = open_file(path, "rb");
  const size_t size = fread(state, 1, sizeof state, file);
  fclose(file);
  /* A state that is damaged, or another model's, is refused. */
  if (activity_restore_state(model, state, size) != activity_OK) fail(path, activity_last_error(model));
}

static void suspend(activity_model* model, const char* path) {
  char state[activity_STATE_SIZE];
  if (activity_save_state(model, state, sizeof state) != activity_OK) fail(path, activity_last_error(model));
  FILE* file = open_file(path, "wb");
  if (fwrite(state, sizeof state, 1, file) != 1 || fclose(file) != 0) fail(path, "cannot write it");
}

int main(int argc, char** argv) {
  const char *resume_from = NULL, *suspend_to = NULL;
  int first = 1;
  for (; first + 1 < argc; first += 2) {
    if (strcmp(argv[first], "--resume") == 0) {
      resume_from = argv[first + 1];
    } else if (strcmp(argv[first], "--suspend") == 0) {
      suspend_to = argv[first + 1];
    } else {
      break;
    }
  }
  if (first == argc) fail("usage", "stream [--resume STATE] [--suspend STATE] RECORDING...");

  activity_model* model;
  if (activity_create(NULL, &model) != activity_OK) fail("cannot start", activity_last_error(NULL));
  if (resume_from) resume(model, resume_from);
  for (int k = first; k < argc; ++k) {
    if (k > first) activity_reset(model);
    listen_to(model, argv[k]);
  }
  if (suspend_to) suspend(model, suspend_to);
  activity_destroy(model);
  return 0;
}
