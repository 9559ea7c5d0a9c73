/* SmolLM2's tokenizer: byte-level byte-pair encoding. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* <|im_start|> and <|im_end|>, which enclose a message. */
extern const int token_start, token_end;

/* Writes the tokens of `size` bytes of UTF-8, at most one for each byte, and returns their number. Text never becomes a
 * special token, even if it spells one. */
size_t tokenize(const char* text, size_t size, int64_t* tokens);

/* A token's bytes. They may be a part of a character. */
const char* token_text(int token);
