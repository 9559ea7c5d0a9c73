#pragma once

#include <stdint.h>
#include <string.h>

namespace nnc::rt {

// A value that is already in its place, or empty, is not touched.
inline void copy_bytes(void* to, const void* from, uint64_t bytes) {
  if (to != from && bytes) memcpy(to, from, size_t(bytes));
}

}  // namespace nnc::rt
