// One step of an RNN, a GRU and an LSTM, for the time loop in recurrent.h. The formulas take one operand.
#pragma once

#include "kernels/recurrent.h"

namespace nnc {
namespace {

template <class Geometry, class Tile, class Finish, class Activation>
struct RnnCell : RecurrentCell<Geometry> {
  using RecurrentCell<Geometry>::g;

  constexpr StateProduct<Tile> product() const { return {g.block_rows, g.units, g.units}; }
  constexpr ptrdiff_t packed_floats() const { return product().packed_floats(); }
  constexpr size_t scratch_floats() const { return size_t(g.block_rows) * product().padded_columns(); }

  void pack(const RecurrentStep& step, float* to) const { product().pack(step.args.input(g.weights), nullptr, to); }

  NNC_INLINE void advance(const RecurrentStep& step) const {
    product().run(step.hidden, g.units, step.matrices, step.backwards, step.scratch);
    this->each_active(step, [&](ptrdiff_t row, const float* x, float* hidden) NNC_INLINE_LAMBDA {
      const float* const sums = step.scratch + row * product().padded_columns();
      for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
        store(hidden + i, activate<Finish>(activate<Activation>(load(x + i, count) + load(sums + i, count))), count);
      });
    });
  }
};

// Geometry: linear_before_reset, and the input `bias`. Unless it is linear, the candidate has a product of its own.
template <class Geometry, class Tile, class CandidateTile, class Finish, class Gate, class Candidate>
struct GruCell : RecurrentCell<Geometry> {
  using RecurrentCell<Geometry>::g;

  constexpr StateProduct<Tile> first() const { return {g.block_rows, g.units, (2 + g.linear_before_reset) * g.units}; }
  constexpr StateProduct<CandidateTile> second() const { return {g.block_rows, g.units, g.units}; }
  constexpr ptrdiff_t packed_floats() const {
    return first().packed_floats() + (g.linear_before_reset ? 0 : second().packed_floats());
  }
  constexpr size_t scratch_floats() const {
    return size_t(g.block_rows) * (first().padded_columns() + (g.linear_before_reset ? 0 : second().padded_columns()));
  }

  void pack(const RecurrentStep& step, float* to) const {
    const float *const weights = step.args.input(g.weights), *const bias = step.optional(g.bias);
    first().pack(weights, bias, to);
    if (g.linear_before_reset) return;
    second().pack(weights + ptrdiff_t(2) * g.units * g.units, bias ? bias + 2 * g.units : nullptr,
                  to + first().packed_floats());
  }

  NNC_INLINE void advance(const RecurrentStep& step) const {
    const int pitch = first().padded_columns(), reset = g.units, candidate = 2 * g.units;
    float* const second_sums = step.scratch + ptrdiff_t(g.block_rows) * pitch;
    const auto gate = [](const float* x, const float* sums, int at, int count)
                          NNC_INLINE_LAMBDA { return activate<Gate>(load(x + at, count) + load(sums + at, count)); };

    first().run(step.hidden, g.units, step.matrices, step.backwards, step.scratch);
    if (!g.linear_before_reset) {
      // The reset state takes the place of the reset gate's sums.
      this->each_active(step, [&](ptrdiff_t row, const float* x, const float* hidden) NNC_INLINE_LAMBDA {
        float* const sums = step.scratch + row * pitch;
        for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
          store(sums + reset + i, gate(x, sums, reset + i, count) * load(hidden + i, count), count);
        });
      });
      second().run(step.scratch + reset, pitch, step.matrices + first().packed_floats(), step.backwards, second_sums);
    }
    this->each_active(step, [&](ptrdiff_t row, const float* x, float* hidden) NNC_INLINE_LAMBDA {
      const float* const sums = step.scratch + row * pitch;
      for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
        const Floats recalled = g.linear_before_reset
                                    ? gate(x, sums, reset + i, count) * load(sums + candidate + i, count)
                                    : load(second_sums + row * second().padded_columns() + i, count);
        const Floats proposed = activate<Candidate>(load(x + candidate + i, count) + recalled);
        const Floats update = gate(x, sums, i, count);
        const Floats mixed = mul_add(splat(1) - update, proposed, update * load(hidden + i, count));
        store(hidden + i, activate<Finish>(mixed), count);
      });
    });
  }
};

// Geometry:
//   input_gate, forget_gate, candidate_gate, output_gate  the position of each; -1 for one that is coupled
//   projects, every_cell, epsilon
//   cell, peepholes, gains, shifts, projection, projection_bias   inputs
template <class Geometry, class Tile, class ProjectionTile, class Finish, class Gate, class Candidate, class Squash,
          class FinishCell, class FinishSum, class BeforeProjection>
struct LstmCell : RecurrentCell<Geometry> {
  using RecurrentCell<Geometry>::g;

  constexpr StateProduct<Tile> gates() const { return {g.block_rows, g.width, g.gates * g.units}; }
  constexpr StateProduct<ProjectionTile> projection() const { return {g.block_rows, g.units, g.width}; }
  constexpr ptrdiff_t packed_floats() const {
    return gates().packed_floats() + (g.projects ? projection().packed_floats() : 0);
  }
  // The cells, the gates' sums and the projection's.
  constexpr size_t cell_floats() const { return whole_lines(g.block_rows * g.units); }
  constexpr size_t scratch_floats() const {
    return cell_floats() +
           size_t(g.block_rows) * (gates().padded_columns() + (g.projects ? projection().padded_columns() : 0));
  }

  void pack(const RecurrentStep& step, float* to) const {
    gates().pack(step.args.input(g.weights), nullptr, to);
    if (!g.projects) return;
    projection().pack(step.args.input(g.projection), step.optional(g.projection_bias), to + gates().packed_floats());
  }

  NNC_INLINE void start(const RecurrentStep& step) const {
    copy_floats(step.scratch, step.args.input(g.cell) + ptrdiff_t(step.first_row) * g.units, step.rows * g.units);
  }
  NNC_INLINE void scale(const RecurrentStep& step, int row, float factor) const {
    scale_floats(step.scratch + row * g.units, factor, g.units);
  }
  NNC_INLINE void record(const RecurrentStep& step, int row, bool active) const {
    if (!g.every_cell) return;
    float* const out = step.args.output(2) + this->position(step, row) * g.units;
    active ? copy_floats(out, step.scratch + row * g.units, g.units) : zero_floats(out, g.units);
  }
  NNC_INLINE void end(const RecurrentStep& step) const {
    if (g.every_cell) return;
    copy_floats(step.args.output(2) + ptrdiff_t(step.first_row) * g.units, step.scratch, step.rows * g.units);
  }

  NNC_INLINE void advance(const RecurrentStep& step) const {
    const int pitch = gates().padded_columns();
    float* const sums = step.scratch + cell_floats();
    // Ahead of a projection, the hidden state takes the place of the output gate's sums.
    float* const unprojected = sums + g.output_gate * g.units;
    gates().run(step.hidden, g.width, step.matrices, step.backwards, sums);
    this->each_active(step, [&](ptrdiff_t row, const float* x, float* hidden) NNC_INLINE_LAMBDA {
      const Row here = {g, step.args, x, sums + row * pitch, step.scratch + row * g.units};
      here.update_cell();
      here.write_hidden(g.projects ? unprojected + row * pitch : hidden);
    });
    if (!g.projects) return;
    float* const projected = sums + ptrdiff_t(g.block_rows) * pitch;
    projection().run(unprojected, pitch, step.matrices + gates().packed_floats(), step.backwards, projected);
    this->each_active(step, [&](ptrdiff_t row, const float*, float* hidden) NNC_INLINE_LAMBDA {
      const float* const from = projected + row * projection().padded_columns();
      for_each_vector(g.width, [&](int i, int count)
                                   NNC_INLINE_LAMBDA { store(hidden + i, activate<Finish>(load(from + i)), count); });
    });
  }

  struct Row {
    const Geometry& g;
    const Args& args;
    const float* x;
    float *sums, *cell;

    NNC_INLINE void update_cell() const {
      if (g.gains) {
        NNC_ROLLED for (int gate = 0; gate < g.gates; ++gate) {
          if (gate != g.output_gate) normalize(gate);
        }
      }
      for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
        const Floats first = activate<Gate>(total(g.input_gate >= 0 ? g.input_gate : g.forget_gate, i, count));
        const bool coupled = g.input_gate < 0 || g.forget_gate < 0;
        const Floats second = coupled ? splat(1) - first : activate<Gate>(total(g.forget_gate, i, count));
        const Floats admitted = g.input_gate >= 0 ? first : second, kept = g.input_gate >= 0 ? second : first;
        const Floats proposed = activate<Candidate>(total(g.candidate_gate, i, count));
        store(cell + i, activate<FinishCell>(mul_add(kept, load(cell + i, count), admitted * proposed)), count);
      });
    }

    NNC_INLINE void write_hidden(float* hidden) const {
      if (g.gains) normalize(g.output_gate);
      for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
        const Floats shown = activate<Gate>(total(g.output_gate, i, count)) * activate<Squash>(load(cell + i, count));
        store(hidden + i, g.projects ? activate<BeforeProjection>(shown) : activate<Finish>(shown), count);
      });
    }

    // What a gate's activation takes.
    NNC_INLINE Floats total(int gate, int i, int count) const {
      return g.gains ? load(sums + gate * g.units + i, count) : shares(gate, i, count);
    }

    NNC_INLINE Floats shares(int gate, int i, int count) const {
      const int at = gate * g.units + i;
      const Floats sum = activate<FinishSum>(load(x + at, count) + load(sums + at, count));
      if (!g.peepholes || gate == g.candidate_gate) return sum;
      return activate<FinishSum>(mul_add(load(args.input(g.peepholes) + at, count), load(cell + i, count), sum));
    }

    NNC_INLINE void normalize(int gate) const {
      const int start = gate * g.units;
      const auto mean = [&](auto term) NNC_INLINE_LAMBDA {
        Floats sum = splat(0), total = splat(0);
        for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
          const Floats value = term(i, count);
          sum = sum + first_lanes_or(value, count, splat(0));
          if (is_long_sum(g.units / kLanes)) carry(total, sum);
        });
        return across_lanes(total + sum, [](Floats a, Floats b) NNC_INLINE_LAMBDA { return a + b; }) /
               splat(float(g.units));
      };
      const Floats centre = mean([&](int i, int count) NNC_INLINE_LAMBDA { return shares(gate, i, count); });
      const Floats variance = mean([&](int i, int count) NNC_INLINE_LAMBDA {
        const Floats centred = shares(gate, i, count) - centre;
        store(sums + start + i, centred, count);
        return centred * centred;
      });
      const Floats factor = splat(1) / square_root(variance + splat(g.epsilon));
      for_each_vector(g.units, [&](int i, int count) NNC_INLINE_LAMBDA {
        const int at = start + i;
        const Floats gain = load(args.input(g.gains) + at, count), shift = load(args.input(g.shifts) + at, count);
        store(sums + at, mul_add(load(sums + at, count) * factor, gain, shift), count);
      });
    }
  };
};

template <class Geometry, class... Parts>
using Rnn = Recurrent<Geometry, RnnCell, Parts...>;
template <class Geometry, class... Parts>
using Gru = Recurrent<Geometry, GruCell, Parts...>;
template <class Geometry, class... Parts>
using Lstm = Recurrent<Geometry, LstmCell, Parts...>;

}  // namespace
}  // namespace nnc
