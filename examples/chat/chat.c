/* A chat with SmolLM2. Each line of standard input is a message, and the reply goes to standard output.
 *
 *   chat [-t THREADS] [-T TEMPERATURE] [-n TOKENS] [-s SYSTEM_PROMPT]
 *
 * The library keeps the keys and values of the conversation, so each run takes only the new tokens. */
#define _XOPEN_SOURCE 700
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "llm.h"
#include "tokenizer.h"

enum {
  CHUNK = llm_INPUT_0_ELEMENTS,               /* The most tokens in one run. */
  CONTEXT = llm_INPUT_1_ELEMENTS - CHUNK + 1, /* The mask covers the longest cache and a chunk. */
  VOCABULARY = llm_OUTPUT_0_ELEMENTS,
  MARKUP = 32,          /* Room for the tokens that the template puts round a message and its reply. */
  LONGEST_LINE = 16384, /* In bytes. */
};

static int longest_reply = CONTEXT / 4;
static llm_model* model;
static int64_t history[CONTEXT];
static size_t length, cached; /* Of the history, and of the part that the model has read. */
static float logits[VOCABULARY];

static void fail(const char* subject, const char* problem) {
  fprintf(stderr, "chat: %s: %s\n", subject, problem);
  exit(1);
}

/* Lets the model read the rest of the history, and leaves the scores of the next token in `logits`. */
static void read_history(void) {
  static int64_t mask[CONTEXT];
  while (cached < length) {
    const size_t count = length - cached < CHUNK ? length - cached : CHUNK;
    for (size_t k = 0; k < count; ++k) mask[cached + k] = 1;
    llm_tensor inputs[] = {llm_input(0, history + cached), llm_input(1, mask)}, output = llm_output(0, logits);
    cached += count;
    inputs[0].shape[1] = count, inputs[0].size = count * sizeof *history;
    inputs[1].shape[1] = cached, inputs[1].size = cached * sizeof *mask;
    if (llm_run(model, inputs, 2, &output, 1) != llm_OK) fail("cannot run the model", llm_last_error(model));
  }
}

/* The largest of the logits plus Gumbel noise is a sample from their softmax. */
static int choose(double temperature) {
  int best = 0;
  for (int k = 0; k < VOCABULARY; ++k) {
    if (temperature > 0) logits[k] -= temperature * log(-log(drand48()));
    if (logits[k] > logits[best]) best = k;
  }
  return best;
}

static void add_text(const char* text) { length += tokenize(text, strlen(text), history + length); }

/* Forgets the oldest exchanges after the system prompt. The rest then has to be read again, so it keeps at most half of
 * the context, and the next few messages fit. */
static void make_room(size_t system, size_t wanted) {
  size_t kept = system, messages = 0;
  for (; kept < length; ++kept) {
    const size_t rest = system + length - kept;
    if (history[kept] == token_start && messages++ % 2 == 0 && rest <= CONTEXT / 2 && rest + wanted <= CONTEXT) break;
  }
  memmove(history + system, history + kept, (length - kept) * sizeof *history);
  length -= kept - system;
  llm_reset(model);
  cached = 0;
  fputs("chat: the context is full, so the oldest messages are forgotten\n", stderr);
}

/* Adds "<|im_start|>ROLE\nTEXT<|im_end|>\n", with room for a reply. Returns 0 if that can never fit. */
static int add_message(size_t system, const char* role, const char* text) {
  static char message[LONGEST_LINE];
  static int64_t tokens[LONGEST_LINE];
  if (snprintf(message, sizeof message, "%s\n%s", role, text) >= LONGEST_LINE) return 0;
  const size_t count = tokenize(message, strlen(message), tokens), wanted = count + MARKUP + longest_reply;
  if (system + wanted > CONTEXT) return 0;
  if (length + wanted > CONTEXT) make_room(system, wanted);
  history[length++] = token_start;
  memcpy(history + length, tokens, count * sizeof *tokens);
  length += count;
  history[length++] = token_end;
  add_text("\n");
  return 1;
}

static void reply(double temperature) {
  history[length++] = token_start;
  add_text("assistant\n");
  int count = 0;
  for (; count < longest_reply; ++count) {
    read_history();
    const int token = choose(temperature);
    if (token == token_end || token == token_start) break;
    history[length++] = token;
    fputs(token_text(token), stdout);
    fflush(stdout);
  }
  history[length++] = token_end;
  add_text("\n");
  puts("");
  fflush(stdout);
  if (count == longest_reply) fprintf(stderr, "chat: the reply was cut off at %d tokens\n", count);
}

static double number(const char* text, double least, double most) {
  char* end;
  const double value = strtod(text, &end);
  if (end == text || *end || !(least <= value && value <= most)) fail(text, "it is not a number in the option's range");
  return value;
}

int main(int argc, char** argv) {
  const char* const usage = "chat [-t THREADS] [-T TEMPERATURE] [-n TOKENS] [-s SYSTEM_PROMPT]";
  const char* system_prompt = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
  llm_options options = {.size = sizeof options};
  double temperature = 0;
  for (int option; (option = getopt(argc, argv, "t:T:n:s:")) != -1;) {
    if (option == 't') options.threads = (int)number(optarg, 1, 1024);
    if (option == 'T') temperature = number(optarg, 0, 100);
    if (option == 'n') longest_reply = (int)number(optarg, 1, CONTEXT);
    if (option == 's') system_prompt = optarg;
    if (option == '?') fail("usage", usage);
  }
  if (optind < argc) fail("usage", usage);
  srand48(time(NULL) ^ getpid());

  if (llm_create(&options, &model) != llm_OK) fail("cannot start", llm_last_error(NULL));
  if (!add_message(0, "system", system_prompt))
    fail("the system prompt", "with a reply, it is too long for the context");
  const size_t system = length;
  char* line = NULL;
  for (size_t capacity = 0;;) {
    if (isatty(STDIN_FILENO)) fputs("> ", stderr);
    ssize_t size = getline(&line, &capacity, stdin);
    if (size < 0) break;
    while (size && (line[size - 1] == '\n' || line[size - 1] == '\r')) line[--size] = 0;
    if (!size) continue;
    if (add_message(system, "user", line)) {
      reply(temperature);
    } else {
      fputs("chat: that message is too long for the context, and is left out\n", stderr);
    }
  }
  free(line);
  llm_destroy(model);
  return 0;
}
