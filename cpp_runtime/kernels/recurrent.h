// The time loop of a recurrent layer. nnc/ops/recurrent.py has its meaning, and recurrent_cells.h one step of it.
// A work item is a block of `block_rows` sequences of the batch, from their first step to their last.
//
// Geometry:
//   steps, batch, gates, units, width, block_rows, reverse
//   hidden, lengths, carry      where each operand is among the inputs, or 0 if it is absent; so are the cell's
//   weights                     0 if the matrices are parameters, or else each call packs them into its scratch
//
// Parameters: the cell's matrices in turn, each as panels of bias[width] and weights[depth][width].
#pragma once

#include "kernels/args.h"
#include "kernels/gemm.h"
#include "simd/vector_math.h"

namespace nnc {
namespace {

constexpr int whole_lines(int floats) { return round_up(floats, kCacheLine / 4); }

// A block of states [rows, depth] times one matrix [depth, columns].
template <class Tile>
struct StateProduct {
  int rows, depth, columns;

  constexpr int panels() const { return divide_up(columns, Tile::kWidth); }
  constexpr int padded_columns() const { return (panels() - 1) * Tile::kWidth + Tile::kLastWidth; }
  constexpr ptrdiff_t packed_floats() const { return ptrdiff_t(depth + 1) * padded_columns(); }

  // From weights [columns, depth] and a bias, which may be null.
  void pack(const float* weights, const float* bias, float* packed) const {
    for (int first = 0; first < columns; first += Tile::kWidth) {
      const int end = least(first + Tile::kWidth, padded_columns());
      for (int k = -1; k < depth; ++k) {
        for (ptrdiff_t column = first; column < end; ++column) {
          *packed++ = column >= columns ? 0 : k >= 0 ? weights[column * depth + k] : bias ? bias[column] : 0;
        }
      }
    }
  }

  // The rows of `sums` are padded_columns() apart. Going `backwards` at every other step, a matrix that is too large
  // for a cache starts with the panels that are still in it.
  NNC_INLINE void run(const float* states, int pitch, const float* packed, bool backwards, float* sums) const {
    const int tiles = divide_up(rows, Tile::kRows), count = panels();
    Lookahead none;
    NNC_ROLLED for (int turn = 0; turn < count; ++turn) {
      const int panel = backwards ? count - 1 - turn : turn;
      const float* const bias = packed + ptrdiff_t(panel) * Tile::kWidth * (depth + 1);
      with_panel<Tile>(panel, columns, [&](auto vectors, int) NNC_INLINE_LAMBDA {
        NNC_ROLLED for (int tile = 0; tile < tiles; ++tile) {
          const int first = even_cut(tile, tiles, rows);
          with_height<Tile>(even_cut(tile + 1, tiles, rows) - first, [&](auto height) NNC_INLINE_LAMBDA {
            Accumulators<height.value, vectors.value> part;
            part.read(bias, 0);
            with_totals<height.value, vectors.value>(is_deep_layer(depth), [&](auto&& totals) NNC_INLINE_LAMBDA {
              part.accumulate(states + ptrdiff_t(first) * pitch, pitch, bias + part.kWidth, depth, none, totals);
              totals.finish(part.at);
            });
            NNC_UNROLL for (int row = 0; row < height.value; ++row) {
              float* const to = sums + ptrdiff_t(first + row) * padded_columns() + panel * Tile::kWidth;
              NNC_UNROLL for (int v = 0; v < vectors.value; ++v) store(to + v * kLanes, part.at[row][v]);
            }
          });
        }
      });
    }
  }
};

// One step of one block, as a cell sees it. Rows from `rows` on pad the batch's last block: they stay zero.
struct RecurrentStep {
  const Args& args;
  const float* matrices;
  float* hidden;   // [block_rows, width]
  float* scratch;  // The cell's own.
  int first_row, rows;
  int time = 0;
  bool backwards = false;

  NNC_INLINE const float* optional(int input) const { return input ? args.input(input) : nullptr; }
};

template <class Formula>
NNC_INLINE Floats activate(Floats x) {
  return Formula::apply(&x);
}

NNC_INLINE void scale_floats(float* values, float factor, int length) {
  for_each_vector(length, [&](int i, int count)
                              NNC_INLINE_LAMBDA { store(values + i, load(values + i, count) * splat(factor), count); });
}

// What every cell builds on. A cell adds:
//
//   packed_floats(), pack(step, to)   its matrices
//   scratch_floats()
//   advance(step)                     brings the active rows' states one step on
template <class Geometry>
struct RecurrentCell {
  const Geometry& g;

  // A cell with a second state hides these.
  NNC_INLINE void start(const RecurrentStep&) const {}
  NNC_INLINE void scale(const RecurrentStep&, int, float) const {}
  NNC_INLINE void record(const RecurrentStep&, int, bool) const {}
  NNC_INLINE void end(const RecurrentStep&) const {}

  NNC_INLINE ptrdiff_t position(const RecurrentStep& step, int row) const {
    return ptrdiff_t(step.time) * g.batch + step.first_row + row;
  }
  NNC_INLINE bool is_active(const RecurrentStep& step, int row) const {
    return !g.lengths || step.time < step.args.input<int32_t>(g.lengths)[step.first_row + row];
  }

  // Calls body(row, its x, its hidden state).
  template <class Body>
  NNC_INLINE void each_active(const RecurrentStep& step, Body body) const {
    NNC_ROLLED for (int row = 0; row < step.rows; ++row) {
      if (is_active(step, row)) {
        const float* const x = step.args.input() + position(step, row) * g.gates * g.units;
        body(ptrdiff_t(row), x, step.hidden + row * g.width);
      }
    }
  }
};

template <class Geometry, template <class...> class Kind, class... Parts>
struct Recurrent {
  using Cell = Kind<Geometry, Parts...>;

  Geometry g;

  constexpr Cell cell() const { return {{g}}; }
  constexpr size_t hidden_floats() const { return whole_lines(g.block_rows * g.width); }
  constexpr size_t packed_floats() const { return g.weights ? whole_lines(int(cell().packed_floats())) : 0; }
  constexpr int items() const { return divide_up(g.batch, g.block_rows); }
  constexpr size_t scratch_bytes() const {
    return sizeof(float) * (packed_floats() + hidden_floats() + cell().scratch_floats());
  }

  void run(const Args& args, int begin, int end) const {
    float* const packed = static_cast<float*>(args.scratch);
    float* const hidden = packed + packed_floats();
    const float* const matrices = g.weights ? packed : static_cast<const float*>(args.parameters);
    for (int item = begin; item < end; ++item) {
      const int first_row = item * g.block_rows, rows = least(g.block_rows, g.batch - first_row);
      RecurrentStep step = {args, matrices, hidden, hidden + hidden_floats(), first_row, rows};
      if (g.weights && item == begin) cell().pack(step, packed);
      copy_floats(hidden, args.input(g.hidden) + ptrdiff_t(first_row) * g.width, rows * g.width);
      zero_floats(hidden + rows * g.width, (g.block_rows - rows) * g.width);
      cell().start(step);
      NNC_ROLLED for (int turn = 0; turn < g.steps; ++turn) {
        step.time = g.reverse ? g.steps - 1 - turn : turn;
        step.backwards = turn % 2;
        advance(step);
      }
      copy_floats(args.output(1) + ptrdiff_t(first_row) * g.width, hidden, rows * g.width);
      cell().end(step);
    }
  }

  NNC_INLINE void advance(const RecurrentStep& step) const {
    if (g.carry) {
      cell().each_active(step, [&](int row, const float*, float* hidden) NNC_INLINE_LAMBDA {
        const float factor = step.args.input(g.carry)[cell().position(step, row)];
        scale_floats(hidden, factor, g.width);
        cell().scale(step, row, factor);
      });
    }
    cell().advance(step);
    NNC_ROLLED for (int row = 0; row < step.rows; ++row) {
      float* const out = step.args.output() + cell().position(step, row) * g.width;
      const bool active = cell().is_active(step, row);
      active ? copy_floats(out, step.hidden + row * g.width, g.width) : zero_floats(out, g.width);
      cell().record(step, row, active);
    }
  }
};

// Geometry: batch, steps.
template <class Geometry>
struct LengthsInRange {
  Geometry g;

  bool holds(const Args& args) const {
    for (int row = 0; row < g.batch; ++row) {
      if (uint32_t(args.input<int32_t>()[row]) > uint32_t(g.steps)) return false;
    }
    return true;
  }
};

}  // namespace
}  // namespace nnc
