// Numbers in files, which are little-endian like every target, and lie at any alignment.
#pragma once

#include <string.h>

#include "base/span.h"

namespace nnc::rt {

using Bytes = Span<const uint8_t>;

template <class T>
T load(const uint8_t* place) {
  T value;
  memcpy(&value, place, sizeof value);
  return value;
}

inline bool holds(Bytes bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size && size <= bytes.size - offset;
}

inline const char* as_chars(const uint8_t* bytes) { return reinterpret_cast<const char*>(bytes); }

}  // namespace nnc::rt
