// JSON, as RFC 8259 has it, read into a tree.
#pragma once

#include "base/heap.h"

namespace nnc::rt {

struct Json {
  enum Kind : uint8_t { kAbsent, kNull, kBool, kNumber, kString, kArray, kObject };

  Kind kind = kAbsent;
  double number = 0;       // A truth value is 0 or 1.
  const char* text = "";   // A string, in UTF-8. It never holds a zero.
  const char* key = "";    // Its name in an object.
  Span<const Json> items;  // Of an array or an object, in the file's order.

  // The member of that name, and the last of several; or else an absent value, so that look-ups can be chained.
  const Json& operator[](const char* name) const;
  bool is(const char* string) const { return kind == kString && strcmp(text, string) == 0; }
};

// Null on failure. The tree lives in the heap.
const Json* parse_json(Span<const uint8_t> text, Heap& heap, Error& error);

}  // namespace nnc::rt
