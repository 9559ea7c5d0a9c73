#include "operators/fingerprint.h"

namespace nnc::rt {
namespace {

using Word = uint64_t;
constexpr Word kPrime0 = 0xc3a5c85c97cb3127, kPrime1 = 0xb492b66fbe98f273, kPrime2 = 0x9ae16a3b2f90404f;
constexpr size_t kBlock = 64;

Word word_at(const uint8_t* first, int size = 8) {
  Word word = 0;
  while (size-- > 0) word = word << 8 | first[size];
  return word;
}

Word turn(Word word, int bits) { return word >> bits | word << (64 - bits); }
Word fold(Word word) { return word ^ word >> 47; }
Word blend(Word u, Word v, Word factor) { return fold((v ^ fold((u ^ v) * factor)) * factor) * factor; }

struct Pair {
  Word low, high;
};

// Four words into two.
Pair condense(Word a, Word b, Word c, Word d, Word offset) {
  return {turn(a + b, 43) + turn(c, 30) + d, a + turn(b + offset, 18) + c};
}

// Words from both ends, which may overlap.
Word hash_short(const uint8_t* first, size_t size) {
  const uint8_t* const end = first + size;
  const Word factor = kPrime2 + 2 * size;
  if (size < 8) return blend(size + 8 * word_at(first, 4), word_at(end - 4, 4), factor);
  if (size <= 16) {
    const Word head = word_at(first) + kPrime2, tail = word_at(end - 8);
    return blend(turn(tail, 37) * factor + head, (turn(head, 25) + tail) * factor, factor);
  }
  const Word head = word_at(first) * (size <= 32 ? kPrime1 : kPrime2);
  const Pair outer =
      condense(head, word_at(first + 8), word_at(end - 8) * factor, word_at(end - 16) * kPrime2, kPrime2);
  const Word hash = blend(outer.low, outer.high, factor);
  if (size <= 32) return hash;
  const Pair inner = condense(word_at(first + 16) * factor, word_at(first + 24),
                              (outer.low + word_at(end - 32)) * factor, (hash + word_at(end - 24)) * factor, head);
  return blend(inner.low, inner.high, factor);
}

Pair absorb_half(const uint8_t* half, Word seed, Word other_seed) {
  const Word begun = seed + word_at(half), summed = begun + word_at(half + 8) + word_at(half + 16);
  const Word last = word_at(half + 24);
  return {summed + last, turn(other_seed + begun + last, 21) + turn(summed, 44) + begun};
}

struct Accumulator {
  Word x, y, z;
  Pair front, back;

  void absorb(const uint8_t* block, Word factor, Word weight) {
    const Word next_z = (turn(x + y + front.low + word_at(block + 8), 37) * factor) ^ (back.high * weight);
    y = turn(y + front.high + word_at(block + 48), 42) * factor + front.low * weight + word_at(block + 40);
    x = turn(z + back.low, 33) * factor;
    z = next_z;
    front = absorb_half(block, front.high * factor, z + back.low);
    back = absorb_half(block + kBlock / 2, x + back.high, y + word_at(block + 16));
  }
};

// Whole blocks, and then the last 64 bytes once more.
Word hash_long(const uint8_t* first, size_t size) {
  constexpr Word kSeed = 81, kStart = kSeed * kPrime1 + 113;
  Accumulator state = {kSeed * kPrime2 + word_at(first), kStart, fold(kStart * kPrime2 + 113) * kPrime2, {}, {}};
  for (size_t done = 0; size - done > kBlock; done += kBlock) state.absorb(first + done, kPrime1, 1);
  const Word factor = kPrime1 + 2 * (state.z & 0xff);
  state.back.low += (size - 1) % kBlock;
  state.front.low += state.back.low;
  state.back.low += state.front.low;
  state.absorb(first + size - kBlock, factor, 9);
  return blend(blend(state.front.low, state.back.low, factor) + fold(state.y) * kPrime0 + state.z,
               blend(state.front.high, state.back.high, factor) + state.x, factor);
}

}  // namespace

uint64_t fingerprint(Span<const uint8_t> bytes) {
  return bytes.size <= kBlock ? hash_short(bytes.data, bytes.size) : hash_long(bytes.data, bytes.size);
}

}  // namespace nnc::rt
