#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>

enum kind { LETTER, DIGIT, SPACE, OTHER };

/* The characters from `first` up to the next range. */
struct range {
  uint32_t first;
  enum kind kind;
};

/* Sorted by `left`, then `right`. The lowest rank merges first. */
struct merge {
  int left, right, merged, rank;
};

#include "vocabulary.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

const char* token_text(int token) { return texts[token]; }

/* The kind of the character at `*at`, which it steps over. A byte that is not UTF-8 counts as a character. */
static enum kind next_kind(const char** at, const char* end) {
  uint32_t code = (unsigned char)*(*at)++;
  if (code >= 0x80) {
    int more = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0);
    if (!more) return OTHER;
    for (code &= 0x3F >> more; more; --more) {
      if (*at == end || (**at & 0xC0) != 0x80) return OTHER;
      code = code << 6 | (*(*at)++ & 0x3F);
    }
  }
  size_t low = 0, high = COUNT(ranges);
  while (high - low > 1) {
    const size_t middle = (low + high) / 2;
    *(ranges[middle].first <= code ? &low : &high) = middle;
  }
  return ranges[low].kind;
}

/* A word is one digit, a contraction, or a run of characters of one kind. A run of letters or punctuation takes the
 * space before it. */
static const char* end_of_word(const char* word, const char* end) {
  static const char* const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
  for (size_t k = 0; k < COUNT(contractions); ++k) {
    const size_t size = strlen(contractions[k]);
    if ((size_t)(end - word) >= size && memcmp(word, contractions[k], size) == 0) return word + size;
  }
  const char *last = word, *at = word;
  enum kind kind = next_kind(&at, end);
  if (kind == DIGIT) return at;
  while (at < end) {
    const char* after = at;
    const enum kind next = next_kind(&after, end);
    if (next == DIGIT) break;
    if (next != kind) {
      if (kind != SPACE) break;
      if (last > word) return last; /* The last of several spaces starts the next word. */
      if (*word != ' ') break;
      kind = next;
    }
    last = at, at = after;
  }
  return at;
}

static int compare_merges(const void* first, const void* second) {
  const struct merge *a = first, *b = second;
  return a->left != b->left ? a->left - b->left : a->right - b->right;
}

static size_t merge_all(int64_t* tokens, size_t count) {
  for (;; --count) {
    const struct merge* best = NULL;
    size_t place = 0;
    for (size_t k = 0; k + 1 < count; ++k) {
      const struct merge pair = {(int)tokens[k], (int)tokens[k + 1], 0, 0};
      const struct merge* found = bsearch(&pair, merges, COUNT(merges), sizeof pair, compare_merges);
      if (found && (!best || found->rank < best->rank)) best = found, place = k;
    }
    if (!best) return count;
    tokens[place] = best->merged;
    memmove(tokens + place + 1, tokens + place + 2, (count - place - 2) * sizeof *tokens);
  }
}

size_t tokenize(const char* text, size_t size, int64_t* tokens) {
  size_t count = 0;
  for (const char* const end = text + size; text < end;) {
    size_t bytes = 0;
    for (const char* const stop = end_of_word(text, end); text < stop; ++text) {
      const int token = byte_tokens[(unsigned char)*text];
      if (token >= 0) tokens[count + bytes++] = token; /* The vocabulary lacks a few control characters. */
    }
    count += merge_all(tokens + count, bytes);
  }
  return count;
}
