// Where a kernel's results go: through the fused formula, and into the output.
//
// A Formula has `arity`, `apply(const Floats* operands)` and `is_short`, which says that a copy of it for every
// register of a tile is worth the code. Operand 0 is the kernel's own result.
#pragma once

#include "simd/vector_math.h"  // For the formulas.

namespace nnc {
namespace {

struct NoFormula {
  static constexpr int arity = 1;
  static constexpr bool is_short = true;
  static NNC_INLINE Floats apply(const Floats* operands) { return operands[0]; }
};

// Geometry: out_pitch, and operand_pitch[k] for operand k + 1, which is 0 for one value per channel.
template <class Geometry, class Formula>
struct Epilogue {
  static constexpr int kOperands = Formula::arity - 1;

  const Geometry& g;
  float* out;
  const float* operands[greatest(kOperands, 1)] = {};

  NNC_INLINE Epilogue(const Geometry& geometry, float* output, const void* const* inputs) : g(geometry), out(output) {
    NNC_UNROLL for (int k = 0; k < kOperands; ++k) operands[k] = static_cast<const float*>(inputs[k]);
  }

  // The same, with its origin moved.
  NNC_INLINE Epilogue at(ptrdiff_t pixel, int channel = 0) const {
    Epilogue moved = *this;
    moved.out += pixel * g.out_pitch + channel;
    moved.move_operands(pixel, channel);
    return moved;
  }

  NNC_INLINE void move_operands(ptrdiff_t pixel, int channel) {
    NNC_UNROLL for (int k = 0; k < kOperands; ++k) operands[k] += pixel * g.operand_pitch[k] + channel;
  }

  NNC_INLINE void write(ptrdiff_t pixel, int channel, Floats result, int count = kLanes) const {
    const Epilogue here = at(pixel, channel);
    Floats values[Formula::arity] = {result};
    NNC_UNROLL for (int k = 0; k < kOperands; ++k) values[k + 1] = load(here.operands[k], count);
    store(here.out, Formula::apply(values), count);
  }

  // Writes the first `channels` channels of a register tile.
  template <int Pixels, int Vectors>
  NNC_INLINE void write(const Floats (&tile)[Pixels][Vectors], int channels) const {
    const auto write_pixel = [&](int pixel, const Floats* results) NNC_INLINE_LAMBDA {
      NNC_UNROLL for (int v = 0; v < Vectors; ++v) {
        if (v * kLanes < channels) write(pixel, v * kLanes, results[v], channels - v * kLanes);
      }
    };
    if constexpr (Formula::is_short) {
      NNC_UNROLL for (int pixel = 0; pixel < Pixels; ++pixel) write_pixel(pixel, tile[pixel]);
    } else {
      Floats spilled[Pixels][Vectors];  // Indexing the tile itself would keep it in memory throughout.
      NNC_UNROLL for (int pixel = 0; pixel < Pixels; ++pixel) {
        NNC_UNROLL for (int v = 0; v < Vectors; ++v) spilled[pixel][v] = tile[pixel][v];
      }
      NNC_ROLLED for (int pixel = 0; pixel < Pixels; ++pixel) write_pixel(pixel, spilled[pixel]);
    }
  }

  // Starts fetching the lines that `write` will touch for one pixel.
  NNC_INLINE void prefetch(int pixel, int channels) const {
    NNC_UNROLL for (int channel = 0; channel < channels; channel += kCacheLine / 4) {
      const Epilogue here = at(pixel, channel);
      __builtin_prefetch(here.out);
      NNC_UNROLL for (int k = 0; k < kOperands; ++k) {
        if (g.operand_pitch[k] != 0) __builtin_prefetch(here.operands[k]);
      }
    }
  }
};

}  // namespace
}  // namespace nnc
