// Interleaved bytes, in rows that lie a run-time stride apart, to dense pixels of another format. A work item is a row.
//
// Geometry: rows, width.
// Pixel: in_bytes, and the `count` `positions` of the bytes to keep. With Luma, those are summed by the weights `luma`.
// Parameters: the stride in bytes, a size_t that is not part of the weights.
#pragma once

#include "kernels/args.h"
#include "simd/common.h"

namespace nnc {
namespace {

template <class Geometry, class Pixel, bool Luma>
struct ReadPixels {
  static constexpr int kOutBytes = Luma ? 1 : Pixel::count;
  // A whole number of vectors on any instruction set, which the C++ compiler turns into its byte shuffles.
  static constexpr int kBlock = 32;

  Geometry g;

  constexpr int items() const { return g.rows; }

  void run(const Args& args, int begin, int end) const {
    const size_t stride = *static_cast<const size_t*>(args.parameters);
    for (size_t row = size_t(begin); row < size_t(end); ++row) {
      const uint8_t* const in = args.input<uint8_t>() + row * stride;
      uint8_t* const out = args.output<uint8_t>() + row * g.width * kOutBytes;
      if constexpr (keeps_everything()) {
        __builtin_memcpy(out, in, size_t(g.width) * kOutBytes);
      } else if (g.width < kBlock) {
        convert(in, out, g.width);
      } else {
        for (int start = 0; start < g.width; start += kBlock) {
          const int x = least(start, g.width - kBlock);  // The last block overlaps the one before.
          convert(in + x * Pixel::in_bytes, out + x * kOutBytes, kBlock);
        }
      }
    }
  }

  static constexpr bool keeps_everything() {
    bool keeps = !Luma && Pixel::count == Pixel::in_bytes;
    for (int k = 0; k < Pixel::count; ++k) keeps = keeps && Pixel::positions[k] == k;
    return keeps;
  }

  // At most kBlock pixels.
  static NNC_INLINE void convert(const uint8_t* __restrict in, uint8_t* __restrict out, int width) {
    if constexpr (Luma) {
      uint8_t rgb[3 * kBlock];
      pick(in, rgb, width);
      for (int x = 0; x < width; ++x) {
        const int sum = Pixel::luma[0] * rgb[3 * x] + Pixel::luma[1] * rgb[3 * x + 1] + Pixel::luma[2] * rgb[3 * x + 2];
        out[x] = uint8_t((sum + 32768) >> 16);
      }
    } else {
      pick(in, out, width);
    }
  }

  static NNC_INLINE void pick(const uint8_t* __restrict in, uint8_t* __restrict out, int width) {
    NNC_INDEPENDENT for (int x = 0; x < width; ++x) {
      NNC_UNROLL for (int k = 0; k < Pixel::count; ++k) out[x * Pixel::count + k] =
          in[x * Pixel::in_bytes + Pixel::positions[k]];
    }
  }
};

}  // namespace
}  // namespace nnc
