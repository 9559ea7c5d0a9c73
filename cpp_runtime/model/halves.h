// Unpacking the weights of format version 2, which gives back every bit of them.
//
// They are a series of segments. A plain one is its 32-bit words. A halved one is a float16 for each word, scaled by a
// power of two, and then the words that have no such form, whose places kEscape holds. No float16 is subnormal.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace nnc {
namespace {

struct SegmentHeader {
  uint32_t is_halved;
  uint32_t exponent_offset;  // Added to a float16's exponent field, it gives the float32's.
  uint64_t words;
};

// In integers, so that the floating-point mode does not matter.
inline void unpack_weights(const char* from, char* to, size_t size) {
  constexpr uint16_t kEscape = 0x7fff;
  for (char* const end = to + size; to < end;) {
    SegmentHeader header;
    __builtin_memcpy(&header, from, sizeof header);
    from += sizeof header;
    const size_t words = size_t(header.words);
    if (!header.is_halved) {
      __builtin_memcpy(to, from, 4 * words);
      from += 4 * words, to += 4 * words;
      continue;
    }
    const char* const halves = from;
    from += 2 * words;
    for (size_t k = 0; k < words; ++k, to += 4) {
      uint16_t half;
      __builtin_memcpy(&half, halves + 2 * k, 2);
      const uint32_t magnitude = half & 0x7fffu;
      uint32_t word = (half & 0x8000u) << 16 | (magnitude ? (magnitude << 13) + (header.exponent_offset << 23) : 0);
      if (half == kEscape) __builtin_memcpy(&word, from, 4), from += 4;
      __builtin_memcpy(to, &word, 4);
    }
  }
}

}  // namespace
}  // namespace nnc
