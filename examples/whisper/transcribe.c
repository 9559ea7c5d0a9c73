/* Prints what is said in a WAV file, a line for each stretch of up to 30 seconds. "-" is standard input.
 *
 *   transcribe [-t THREADS] [-l LANGUAGE] [-n] FILE
 *
 * Without -l, as in `-l de`, Whisper detects the language. -n prints the tokens' numbers in place of their text. */
#define _XOPEN_SOURCE 700
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cross.h"
#include "decoder.h"
#include "encoder.h"
#include "mel.h"
#include "vocabulary.h"
#include "wav.h"

enum { RATE = 16000, WINDOW = mel_INPUT_0_ELEMENTS, CROSS = cross_OUTPUT_COUNT };

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The four libraries have the same API under their own names. */
#define CREATE(N, thread_count)                                                    \
  do {                                                                             \
    N##_options options = {.size = sizeof options, .threads = thread_count};       \
    if (N##_create(&options, &N) != N##_OK) fail("the " #N, N##_last_error(NULL)); \
  } while (0)
#define RUN(N, inputs, outputs) \
  if (N##_run(N, inputs, COUNT(inputs), outputs, COUNT(outputs)) != N##_OK) fail("the " #N, N##_last_error(N))

static mel_model* mel;
static encoder_model* encoder;
static cross_model* cross;
static decoder_model* decoder;

/* The keys and values through which each layer of the decoder attends to the sound. */
static float heard[CROSS][cross_OUTPUT_0_ELEMENTS];
static float logits[decoder_OUTPUT_0_ELEMENTS];

static void fail(const char* subject, const char* problem) {
  fprintf(stderr, "transcribe: %s: %s\n", subject, problem);
  exit(1);
}

static void listen_to(const float* samples, size_t count) {
  static float window[WINDOW], spectrogram[mel_OUTPUT_0_ELEMENTS], encoded[encoder_OUTPUT_0_ELEMENTS];
  for (size_t k = 0; k < WINDOW; ++k) window[k] = k < count ? samples[k] : 0;

  mel_tensor sound[] = {mel_input(0, window)}, bands[] = {mel_output(0, spectrogram)};
  RUN(mel, sound, bands);
  encoder_tensor frames[] = {encoder_input(0, spectrogram)}, states[] = {encoder_output(0, encoded)};
  RUN(encoder, frames, states);
  cross_tensor source[] = {cross_input(0, encoded)}, projections[CROSS];
  for (int k = 0; k < CROSS; ++k) projections[k] = cross_output(k, heard[k]);
  RUN(cross, source, projections);
}

/* Adds a token to the decoder's cache, and leaves the scores of the next one in `logits`. */
static void feed(int64_t token) {
  decoder_tensor inputs[1 + CROSS] = {decoder_input(0, &token)}, outputs[] = {decoder_output(0, logits)};
  for (int k = 0; k < CROSS; ++k) inputs[1 + k] = decoder_input(1 + k, heard[k]);
  RUN(decoder, inputs, outputs);
}

static int likeliest_language(void) {
  int best = languages[0].token;
  for (size_t k = 0; k < COUNT(languages); ++k) {
    if (logits[languages[k].token] > logits[best]) best = languages[k].token;
  }
  return best;
}

/* Text, or END. The tokens after END are for control. */
static int likeliest_token(int is_first) {
  for (size_t k = 0; k < COUNT(never); ++k) logits[never[k]] = -INFINITY;
  for (size_t k = 0; is_first && k < COUNT(never_first); ++k) logits[never_first[k]] = -INFINITY;
  int best = 0;
  for (int k = 0; k <= END; ++k) {
    if (logits[k] > logits[best]) best = k;
  }
  return best;
}

static void write_down(int language, int as_numbers) {
  enum { PROMPT = 4 };
  decoder_reset(decoder);
  feed(START);
  feed(language ? language : likeliest_language());
  feed(TRANSCRIBE);
  feed(NO_TIMESTAMPS);
  int position = PROMPT;
  for (int token; position < MOST_TOKENS && (token = likeliest_token(position == PROMPT)) != END; ++position) {
    if (as_numbers) {
      printf("%d ", token);
    } else {
      fputs(texts[token] + (position == PROMPT && texts[token][0] == ' '), stdout);
    }
    fflush(stdout);
    feed(token);
  }
  puts("");
  if (position == MOST_TOKENS) fputs("transcribe: that line was cut off at the model's most tokens\n", stderr);
}

/* How many of `count` samples to take next. A long sound is cut at a quiet moment, so as not to split a word, and at
 * least 5 seconds before its end. */
static size_t stretch(const float* samples, size_t count) {
  enum { SEARCH = 5 * RATE, PAUSE = RATE / 5 };
  if (count <= WINDOW) return count;
  const size_t end = count - SEARCH < WINDOW ? count - SEARCH : WINDOW;
  size_t cut = end;
  float least = INFINITY;
  for (size_t start = end - SEARCH; start + PAUSE <= end; start += PAUSE / 8) {
    float energy = 0;
    for (size_t k = start; k < start + PAUSE; ++k) energy += samples[k] * samples[k];
    if (energy <= least) least = energy, cut = start + PAUSE / 2;
  }
  return cut;
}

static int language_named(const char* code) {
  for (size_t k = 0; k < COUNT(languages); ++k) {
    if (strcmp(code, languages[k].code) == 0) return languages[k].token;
  }
  fail(code, "Whisper has no such language; give a code such as en, de or zh");
  return 0;
}

int main(int argc, char** argv) {
  const char* const usage = "transcribe [-t THREADS] [-l LANGUAGE] [-n] FILE";
  int threads = 1, language = 0, as_numbers = 0;
  for (int option; (option = getopt(argc, argv, "t:l:n")) != -1;) {
    if (option == 't') threads = atoi(optarg);
    if (option == 'l') language = language_named(optarg);
    if (option == 'n') as_numbers = 1;
    if (option == '?' || threads < 1) fail("usage", usage);
  }
  if (optind != argc - 1) fail("usage", usage);

  const char* const path = argv[optind];
  FILE* file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  struct sound sound;
  const char* problem = file ? read_wav(file, RATE, &sound) : strerror(errno);
  if (problem) fail(path, problem);
  fclose(file);

  CREATE(mel, threads);
  CREATE(encoder, threads);
  CREATE(cross, threads);
  CREATE(decoder, threads);
  for (size_t done = 0, count; done < sound.count; done += count) {
    count = stretch(sound.samples + done, sound.count - done);
    listen_to(sound.samples + done, count);
    write_down(language, as_numbers);
  }
  decoder_destroy(decoder);
  cross_destroy(cross);
  encoder_destroy(encoder);
  mel_destroy(mel);
  free(sound.samples);
  return 0;
}
