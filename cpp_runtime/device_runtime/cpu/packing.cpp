#include "cpu/packing.h"

#include "simd/common.h"

namespace nnc::rt {
namespace {

// Calls fill(panel, first output, outputs) for each panel of `width` columns. What it leaves is zero.
template <class Fill>
Span<const uint8_t> pack(const Filters& filters, int width, uint64_t column_bytes, Heap& heap, Error& error,
                         Fill fill) {
  const int columns = filters.outputs / filters.groups, panels = divide_up(columns, width);
  const uint64_t size = uint64_t(filters.groups) * panels * width * column_bytes;
  uint8_t* const packed = static_cast<uint8_t*>(heap.bytes(size, error));
  if (!packed) return {};
  uint8_t* panel = packed;
  for (int group = 0; group < filters.groups; ++group) {
    for (int k = 0; k < panels; ++k, panel += width * column_bytes) {
      fill(panel, group * columns + k * width, least(width, columns - k * width));
    }
  }
  return {packed, size_t(size)};
}

}  // namespace

Extremes::Extremes(const Filters& filters) {
  for (int output = 0; output < filters.outputs; ++output) {
    int64_t total = 0;
    for (int tap = 0; tap < filters.taps; ++tap) {
      for (int input = 0; input < filters.inputs; ++input) {
        const int weight = filters.centred(output, tap, input);
        low = least(low, weight), high = greatest(high, weight), total += __builtin_abs(weight);
      }
    }
    largest_sum = larger<int64_t>(largest_sum, 255 * total + __builtin_llabs(filters.integer_bias(output)));
  }
}

IntegerLayout::IntegerLayout(Product taker, int run_count, const Extremes& weights, int zero_point, int lowest_input,
                             bool is_padded)
    : product(taker),
      runs(run_count),
      input_zero(is_padded ? zero_point : 0),
      weight_zero(greatest(-128 - weights.low, 0) + least(127 - weights.high, 0)),
      excess(zero_point + (product.step_depth == 2 ? -input_zero : product.lowest_factor - lowest_input)) {}

Span<const uint8_t> pack_floats(const Filters& filters, Panels panels, Heap& heap, Error& error) {
  const int width = panels.lanes * panels.vectors;
  const uint64_t column_bytes = sizeof(float) * (1 + uint64_t(filters.taps) * filters.inputs);
  return pack(filters, width, column_bytes, heap, error, [&](uint8_t* panel, int first, int count) {
    float* row = reinterpret_cast<float*>(panel);
    if (filters.bias) memcpy(row, static_cast<const float*>(filters.bias) + first, count * sizeof(float));
    for (int tap = 0; tap < filters.taps; ++tap) {
      for (int input = 0; input < filters.inputs; ++input) {
        const float* const from = static_cast<const float*>(filters.weights) + filters.offset(first, tap, input);
        row += width;
        for (int column = 0; column < count; ++column) row[column] = from[column * filters.output_step];
      }
    }
  });
}

// A panel's weights are [step][vector][part][lane][factor].
Span<const uint8_t> pack_integers(const Filters& filters, Panels panels, IntegerLayout layout, Heap& heap,
                                  Error& error) {
  const int lanes = panels.lanes, width = lanes * panels.vectors, step = layout.product.step_depth;
  const int part = layout.product.takes_halves ? step / 2 : step;
  const int run_taps = filters.taps / layout.runs, run_length = round_up(run_taps * filters.inputs, step);
  const uint64_t column_bytes = sizeof(int32_t) + uint64_t(layout.runs) * run_length;
  return pack(filters, width, column_bytes, heap, error, [&](uint8_t* panel, int first, int count) {
    int32_t* const bias = reinterpret_cast<int32_t*>(panel);
    for (int column = 0; column < round_up(count, lanes); ++column) {
      int8_t* to = reinterpret_cast<int8_t*>(bias + width) + column / lanes * lanes * step + column % lanes * part;
      int64_t sum = 0;
      for (int run = 0; run < layout.runs; ++run) {
        int tap = run * run_taps, input = 0;
        for (int depth = 0; depth < run_length; depth += step, to += width * step) {
          for (int factor = 0; factor < step; ++factor) {
            const bool exists = column < count && tap < (run + 1) * run_taps;
            const int weight = exists ? filters.centred(first + column, tap, input) : 0;
            to[factor < part ? factor : factor + (lanes - 1) * part] = int8_t(weight + layout.weight_zero);
            sum += weight;
            if (++input == filters.inputs) input = 0, ++tap;
          }
        }
      }
      if (column < count) bias[column] = int32_t(filters.integer_bias(first + column) - layout.excess * sum);
    }
  });
}

// Unless the product takes halves, one vector sums a slice's even channels and one the odd.
Span<const uint8_t> pack_integer_depthwise(const Filters& filters, int lanes, bool takes_halves, Heap& heap,
                                           Error& error) {
  const int width = 2 * lanes;
  const uint64_t column_bytes = sizeof(int32_t) + sizeof(int16_t) * uint64_t(filters.taps);
  return pack(filters, width, column_bytes, heap, error, [&](uint8_t* panel, int first, int count) {
    int32_t* const bias = reinterpret_cast<int32_t*>(panel);
    int16_t* const weights = reinterpret_cast<int16_t*>(bias + width);
    for (int column = 0; column < count; ++column) {
      bias[takes_halves ? column : column % 2 * lanes + column / 2] = filters.integer_bias(first + column);
      for (int tap = 0; tap < filters.taps; ++tap) {
        weights[tap * width + column] = int16_t(filters.centred(first + column, tap, 0));
      }
    }
  });
}

}  // namespace nnc::rt
