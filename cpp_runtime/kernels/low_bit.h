// Dense layers and lookups on weights of 4 or 8 bits. low_bit_strip.h has their layout and their Format.
#pragma once

#include "kernels/args.h"
#include "kernels/epilogue.h"
#include "kernels/gemm.h"
#include "kernels/low_bit_strip.h"

namespace nnc {
namespace {

// The product of a tile of rows with one group of a strip, whose weights are widened to floats in registers.
// IntegerGroups in low_bit_integers.h is the other kind.
template <class Format>
struct FloatGroups {
  using S = Strip<Format>;
  static constexpr int kInputs = 1;

  const float* x;
  ptrdiff_t pitch;

  template <class Geometry>
  NNC_INLINE FloatGroups(const Geometry& g, const Args& args, ptrdiff_t row)
      : x(args.input() + row * g.in_pitch), pitch(g.in_pitch) {}

  NNC_INLINE void advance() { x += S::kGroup; }

  template <int Rows>
  NNC_INLINE void add(const uint8_t* head, const uint8_t* codes, Floats (&totals)[Rows][2]) const {
    const Floats zeros[2] = {S::zero(head, 0), S::zero(head, 1)};
    Floats sums[Rows][2] = {};
    NNC_ROLLED for (int step = 0; step < S::kGroup / 4; ++step, codes += S::kStepBytes) {
      NNC_UNROLL for (int k = 0; k < 4; ++k) {
        const Floats w[2] = {S::centred(codes, 0, k, zeros[0]), S::centred(codes, 1, k, zeros[1])};
        NNC_UNROLL for (int r = 0; r < Rows; ++r) {
          const Floats factor = splat(x[r * pitch + 4 * step + k]);
          NNC_UNROLL for (int half = 0; half < 2; ++half) sums[r][half] = mul_add(factor, w[half], sums[r][half]);
        }
      }
    }
    NNC_UNROLL for (int half = 0; half < 2; ++half) {
      const Floats scale = S::scale(head, half);
      NNC_UNROLL for (int r = 0; r < Rows; ++r) totals[r][half] = mul_add(sums[r][half], scale, totals[r][half]);
    }
  }
};

// Inputs: those of `Groups`, and then the epilogue's. Parameters: the strips.
// A work item is one strip for one block of up to `block_rows` rows.
//
// Geometry: rows, which may be any number; depth, block, columns, block_rows; lookahead, how many bytes ahead to
// prefetch; in_pitch for floats; and the epilogue's.
template <class Geometry, class Groups, class Tile, class Formula = NoFormula>
struct LowBitDense {
  using S = typename Groups::S;
  using Output = Epilogue<Geometry, Formula>;

  Geometry g;

  constexpr int strips() const { return divide_up(g.columns, S::kWidth); }
  constexpr int row_blocks() const { return divide_up(g.rows, g.block_rows); }
  constexpr int items() const { return row_blocks() * strips(); }

  void run(const Args& args, int begin, int end) const {
    for_each_item(args, begin, end, [&](const uint8_t* strip, int first, int rows, auto write) NNC_INLINE_LAMBDA {
      for_each_tile<Tile>(rows, [&](int row, auto height) NNC_INLINE_LAMBDA {
        Floats totals[height.value][2];
        multiply(args, first + row, strip, totals);
        write(row, totals, height.value);
      });
    });
  }

  // Calls body(strip, first row, rows, write), where write(row, totals, rows) finishes some of those rows.
  template <class Body>
  NNC_INLINE void for_each_item(const Args& args, int begin, int end, Body body) const {
    const Output output(g, args.output(), args.inputs + Groups::kInputs);
    for (int item = begin; item < end; ++item) {
      const int strip = item % strips(), block = item / strips(), column = strip * S::kWidth;
      const int first = even_cut(block, row_blocks(), g.rows), last = even_cut(block + 1, row_blocks(), g.rows);
      const auto write = [&](int row, const Floats(*totals)[2], int rows) NNC_INLINE_LAMBDA {
        const Output to = output.at(first + row, column);
        if (g.columns % S::kWidth == 0 || strip + 1 < strips()) {
          return Output::template write_apart<2, true>(to, totals, rows, 0);
        }
        Output::template write_apart<2, false>(to, totals, rows, g.columns - column);
      };
      body(static_cast<const uint8_t*>(args.parameters) + strip * S::bytes(g.depth, g.block), first, last - first,
           write);
    }
  }

  // Calls body(row, Int<height>).
  template <class Heights, class Body>
  static NNC_INLINE void for_each_tile(int rows, Body body) {
    for (int row = 0, tiles = divide_up(rows, Heights::kRows); tiles > 0; --tiles) {
      const int height = divide_up(rows - row, tiles);
      with_height<Heights>(height, [&](auto known) NNC_INLINE_LAMBDA { body(row, known); });
      row += height;
    }
  }

  template <int Rows>
  NNC_NOINLINE void multiply(const Args& args, int row, const uint8_t* codes, Floats (&results)[Rows][2]) const {
    Groups groups(g, args, row);
    Floats totals[Rows][2] = {};
    NNC_ROLLED for (int block = 0; block < g.depth; block += g.block) {
      const uint8_t* const head = codes;
      codes += S::kHeadBytes;
      NNC_ROLLED for (int k = 0; k < g.block; k += S::kGroup, codes += S::kGroupBytes, groups.advance()) {
        S::prefetch(codes, g.lookahead);
        groups.add(head, codes, totals);
      }
    }
    NNC_UNROLL for (int r = 0; r < Rows; ++r) results[r][0] = totals[r][0], results[r][1] = totals[r][1];
  }
};

// On floats. More than two tiles of FewRows repay widening the strip in scratch, a part of its depth at a time, for the
// ordinary tile. Each part is summed on its own, so the depth adds little to the error.
template <class Geometry, class Format, class FewRows, class Tile, class Formula = NoFormula>
struct FloatLowBitDense {
  using S = Strip<Format>;
  using InRegisters = LowBitDense<Geometry, FloatGroups<Format>, FewRows, Formula>;

  Geometry g;

  constexpr int items() const { return InRegisters{g}.items(); }
  constexpr size_t scratch_bytes() const { return sizeof(float) * S::kWidth * (kBlockTerms + g.block_rows); }

  void run(const Args& args, int begin, int end) const {
    const InRegisters dense{g};
    if (g.rows <= 2 * FewRows::kRows) return dense.run(args, begin, end);
    float* const widened = static_cast<float*>(args.scratch);
    Floats(*const totals)[2] = reinterpret_cast<Floats(*)[2]>(widened + kBlockTerms * S::kWidth);
    dense.for_each_item(args, begin, end, [&](const uint8_t* strip, int first, int rows, auto write) NNC_INLINE_LAMBDA {
      for (int k = 0; k < g.depth; k += kBlockTerms) {
        const int depth = least(g.depth - k, kBlockTerms);
        widen(strip, k, depth, widened);
        const float* const x = args.input() + ptrdiff_t(first) * g.in_pitch + k;
        InRegisters::template for_each_tile<Tile>(rows, [&](int row, auto height) NNC_INLINE_LAMBDA {
          multiply<height.value>(x + ptrdiff_t(row) * g.in_pitch, widened, depth, totals + row, k == 0);
          if (k + depth == g.depth) write(row, totals + row, height.value);
        });
      }
    });
  }

  NNC_NOINLINE void widen(const uint8_t* strip, int first, int depth, float* to) const {
    for (int k = first; k < first + depth; k += S::kGroup) {
      const uint8_t *const head = S::head_at(strip, k, g.block), *codes = S::step_at(head, k % g.block);
      S::prefetch(codes, g.lookahead);
      const Floats scales[2] = {S::scale(head, 0), S::scale(head, 1)}, zeros[2] = {S::zero(head, 0), S::zero(head, 1)};
      NNC_ROLLED for (int step = 0; step < S::kGroup / 4; ++step, codes += S::kStepBytes) {
        NNC_UNROLL for (int i = 0; i < 8; ++i, to += kLanes) {
          store(to, S::centred(codes, i % 2, i / 2, zeros[i % 2]) * scales[i % 2]);
        }
      }
    }
  }

  template <int Rows>
  NNC_NOINLINE void multiply(const float* x, const float* weights, int depth, Floats (*totals)[2],
                             bool is_first) const {
    Accumulators<Rows, 2> sums;
    Lookahead none;
    sums.clear();
    sums.accumulate(x, g.in_pitch, weights, depth, none);
    NNC_UNROLL for (int r = 0; r < Rows; ++r) {
      NNC_UNROLL for (int v = 0; v < 2; ++v) totals[r][v] = is_first ? sums.at[r][v] : sums.at[r][v] + totals[r][v];
    }
  }
};

// Rows of a table, which are the columns of its strips: a dense layer on the same matrix shares its parameters.
// Input 0 holds the indices, which must have passed IndicesInRange. Geometry: extent, depth, block, count.
template <class Geometry, class Format, class Index>
struct LowBitGather {
  using S = Strip<Format>;

  Geometry g;

  constexpr int items() const { return g.count; }

  void run(const Args& args, int begin, int end) const {
    for (int item = begin; item < end; ++item) {
      const ptrdiff_t index = ptrdiff_t(args.input<Index>()[item]), row = index < 0 ? index + g.extent : index;
      const uint8_t* const strip =
          static_cast<const uint8_t*>(args.parameters) + row / S::kWidth * S::bytes(g.depth, g.block);
      const int half = int(row % S::kWidth / kLanes), lane = int(row % kLanes);
      float* to = args.output() + ptrdiff_t(item) * g.depth;
      for (int first = 0; first < g.depth; first += g.block) {
        const uint8_t* const head = S::head_at(strip, first, g.block);
        const float scale = lane_of(S::scale(head, half), lane), zero = lane_of(S::zero(head, half), lane);
        for (int k = 0; k < g.block; ++k)
          *to++ = (float(S::code(S::step_at(head, k), half, lane, k % 4)) - zero) * scale;
      }
    }
  }
};

}  // namespace
}  // namespace nnc
