// Moving a few bytes between memory and a register, without touching their neighbours.
#pragma once

#include "simd/common.h"

namespace nnc {
namespace {

template <class T>
NNC_INLINE T read_as(const void* from) {
  T x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <class T>
NNC_INLINE void write_as(void* to, T x) {
  __builtin_memcpy(to, &x, sizeof x);
}

// Up to 8 bytes, with zeros above them.
NNC_INLINE uint64_t load_word(const void* from, int count) {
  if (count >= 8) return read_as<uint64_t>(from);
  const uint8_t* const bytes = static_cast<const uint8_t*>(from);
  uint64_t word = count & 1 ? bytes[count - 1] : 0;
  if (count & 2) word = word << 16 | read_as<uint16_t>(bytes + (count & 4));
  if (count & 4) word = word << 32 | read_as<uint32_t>(bytes);
  return word;
}

NNC_INLINE void store_word(void* to, uint64_t word, int count) {
  if (count >= 8) return write_as(to, word);
  uint8_t* bytes = static_cast<uint8_t*>(to);
  if (count & 4) write_as(bytes, uint32_t(word)), bytes += 4, word >>= 32;
  if (count & 2) write_as(bytes, uint16_t(word)), bytes += 2, word >>= 16;
  if (count & 1) *bytes = uint8_t(word);
}

// In a float of this size the last place is worth 1, so adding it rounds to the nearest integer, ties to even.
constexpr float kRounder = 0x1.8p23f;
constexpr int32_t kRounderBits = 0x4b400000;

}  // namespace
}  // namespace nnc
