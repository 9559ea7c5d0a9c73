#include "operators/flexbuffer.h"

#include <string.h>

#include "simd/common.h"

namespace nnc::rt {
namespace {

// A type's byte holds one of these, above the logarithm of a width.
enum { kInt = 1, kUint = 2, kFloat = 3, kMap = 9, kBool = 26 };

// Positions wrap round rather than go negative, and so fall outside the bytes.
struct Reader {
  Span<const uint8_t> bytes;
  bool is_whole = true;

  uint64_t read(uint64_t position, uint64_t width) {
    uint64_t value = 0;
    is_whole &= width > 0 && width <= sizeof value && position < bytes.size && width <= bytes.size - position;
    if (is_whole) memcpy(&value, bytes.data + position, size_t(width));
    return value;
  }
  uint64_t follow(uint64_t position, uint64_t width) { return position - read(position, width); }
  bool has_text(uint64_t position, const char* text) const {
    const size_t size = strlen(text) + 1;
    return position < bytes.size && size <= bytes.size - position && memcmp(bytes.data + position, text, size) == 0;
  }
};

bool convert(uint64_t bits, uint64_t type, unsigned width, double& number) {
  const unsigned unused = 64 - 8 * width;
  if (type == kFloat) {
    number = width == sizeof(float) ? bit_cast<float>(uint32_t(bits)) : bit_cast<double>(bits);
    return width >= sizeof(float);
  }
  number = type == kInt ? double(int64_t(bits << unused) >> unused) : double(bits);
  return type == kInt || type == kUint || type == kBool;
}

}  // namespace

// The root ends the bytes. A map is the offset and the width of its keys, its length, its values and their types.
bool find_number(Span<const uint8_t> map, const char* key, double& number) {
  Reader in = {map};
  const uint64_t end = map.size, root_width = in.read(end - 1, 1), root_type = in.read(end - 2, 1);
  const unsigned width = 1u << (root_type & 3);
  const uint64_t values = in.follow(end - 2 - root_width, root_width), length = in.read(values - width, width);
  const uint64_t keys = in.follow(values - 3 * width, width), key_width = in.read(values - 2 * width, width);
  for (uint64_t k = 0; k < length && in.is_whole && root_type >> 2 == kMap; ++k) {
    if (!in.has_text(in.follow(keys + k * key_width, key_width), key)) continue;
    const uint64_t bits = in.read(values + k * width, width), type = in.read(values + length * width + k, 1) >> 2;
    return in.is_whole && convert(bits, type, width, number);
  }
  return false;
}

}  // namespace nnc::rt
