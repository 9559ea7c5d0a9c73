// How a matrix of 4 or 8 bits is stored. nnc/backends/cpu/low_bit.py packs it.
//
// Its columns come in strips of two vectors. A strip is one run of memory, with for each block of the depth:
//
//   scales   one for each column: two vectors of floats, or one vector that has two 16-bit scales in each lane
//   zeros    one for each column, as a byte or a float; or none, if all are the middle of the codes' range
//   codes    a step for every four of the depth, with a column's four in one lane. At 8 bits a step is two vectors.
//            At 4 bits it is one, whose low nibbles belong to the first vector of columns
//
// Format: bits, scale_bytes, zero_bytes, and `group`, which is 16 or 32 and divides a block. A group is summed on its
// own, and then scaled.
#pragma once

#include "simd/integers.h"

namespace nnc {
namespace {

template <class Format>
struct Strip {
  static constexpr int kWidth = 2 * kLanes, kGroup = Format::group, kMiddle = 1 << (Format::bits - 1);
  static constexpr int kHeadBytes = kWidth * (Format::scale_bytes + Format::zero_bytes);
  static constexpr int kStepBytes = kWidth * Format::bits / 2, kGroupBytes = kGroup / 4 * kStepBytes;

  static constexpr ptrdiff_t block_bytes(int block) { return kHeadBytes + ptrdiff_t(block / kGroup) * kGroupBytes; }
  static constexpr ptrdiff_t bytes(int depth, int block) { return depth / block * block_bytes(block); }

  // The start of the block that holds depth k, and the step that holds depth k of a block.
  static NNC_INLINE const uint8_t* head_at(const uint8_t* strip, int k, int block) { return strip + bytes(k, block); }
  static NNC_INLINE const uint8_t* step_at(const uint8_t* head, ptrdiff_t k) {
    return head + kHeadBytes + k / 4 * kStepBytes;
  }

  // A short scale is a sign, the low 5 bits of an exponent between -31 and 0, and 10 bits of significand.
  static NNC_INLINE Floats scale(const uint8_t* head, int half) {
    if constexpr (Format::scale_bytes == 4) return read_as<Floats>(head + half * sizeof(Floats));
    const Bits both = read_as<Bits>(head);
    return bit_cast<Floats>((Bits(Ints(half ? both : both << 16) >> 3) & 0x8fffe000u) | 0x30000000u);
  }

  static NNC_INLINE Floats zero(const uint8_t* head, int half) {
    const uint8_t* const zeros = head + kWidth * Format::scale_bytes + half * kLanes * Format::zero_bytes;
    if constexpr (Format::zero_bytes == 0) return splat(kMiddle);
    if constexpr (Format::zero_bytes == 1) return to_floats(load(zeros));
    return read_as<Floats>(zeros);
  }

  // The k-th of a step's four, for one column.
  static NNC_INLINE int code(const uint8_t* step, int half, int lane, int k) {
    return Format::bits == 8 ? step[4 * (half * kLanes + lane) + k] : step[4 * lane + k] >> 4 * half & 15;
  }

  // The same for a vector of columns, less their zeros.
  static NNC_INLINE Floats centred(const uint8_t* step, int half, int k, Floats zero) {
    if constexpr (Format::bits == 8) {
      return to_floats(Ints(read_as<Bits>(step + half * sizeof(Bits)) >> 8 * k & 255)) - zero;
    }
    const Bits codes = read_as<Bits>(step) >> (8 * k + 4 * half);
#if defined(__AVX512F__)
    if constexpr (Format::zero_bytes == 0) {  // A permutation looks up a nibble's value, whatever lies above it.
      constexpr Floats kValues = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
      return _mm512_maskz_permutexvar_ps(kAllLanes, __m512i(codes), kValues);
    }
#endif
    return to_floats(Ints(codes & 15)) - zero;
  }

  // For every group that is read: the matrix is mostly too large for any cache.
  static NNC_INLINE void prefetch(const uint8_t* codes, int distance) {
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(codes) + distance;
    NNC_UNROLL for (int line = 0; line < kHeadBytes + kGroupBytes; line += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + line));
    }
  }
};

}  // namespace
}  // namespace nnc
