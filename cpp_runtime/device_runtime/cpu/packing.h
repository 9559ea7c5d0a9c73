// Weights in the order that the kernels read them: the same bytes as the compiler's, for the same tile.
#pragma once

#include "base/heap.h"

namespace nnc::rt {

// Element (output, tap, input) is at output * output_step + tap * tap_step + input.
struct Filters {
  int groups, outputs, taps, inputs;  // `inputs` are those of one group.
  ptrdiff_t output_step, tap_step;
  const void* weights;
  const void* bias;  // Floats or int32; may be null.
  // 8-bit weights have one zero point, or one for each output.
  Span<const int32_t> zero_points;
  bool is_unsigned;

  ptrdiff_t offset(int output, int tap, int input) const { return output * output_step + tap * tap_step + input; }
  int centred(int output, int tap, int input) const {
    const ptrdiff_t at = offset(output, tap, input);
    const int stored = is_unsigned ? static_cast<const uint8_t*>(weights)[at] : static_cast<const int8_t*>(weights)[at];
    return stored - zero_points[zero_points.size > 1 ? output : 0];
  }
  int32_t integer_bias(int output) const { return bias ? static_cast<const int32_t*>(bias)[output] : 0; }
};

struct Panels {
  int lanes, vectors;
};

// Of centred 8-bit weights.
struct Extremes {
  int low = 0, high = 0;
  int64_t largest_sum = 0;  // With the bias, for any input.

  explicit Extremes(const Filters& filters);
};

// A way to multiply integers; see kernels/arithmetic.h.
struct Product {
  int step_depth;  // 2 for pairs, and 4 for quads.
  bool takes_halves;
  int lowest_factor;  // Of quads.
};

struct IntegerLayout {
  Product product;
  int runs;         // Into how many the depth of one output falls.
  int input_zero;   // The geometry's. Without padding, the bias takes the zero point.
  int weight_zero;  // Added to the centred weights, so that they fit a signed byte.
  int excess;       // Of a staged factor over the centred input. The bias makes up for it.

  IntegerLayout(Product taker, int run_count, const Extremes& weights, int zero_point, int lowest_input,
                bool is_padded);
};

// Each gives a span without data on failure. A depthwise layer is one group of one input, in panels of one vector.
Span<const uint8_t> pack_floats(const Filters& filters, Panels panels, Heap& heap, Error& error);
Span<const uint8_t> pack_integers(const Filters& filters, Panels panels, IntegerLayout layout, Heap& heap,
                                  Error& error);
Span<const uint8_t> pack_integer_depthwise(const Filters& filters, int lanes, bool takes_halves, Heap& heap,
                                           Error& error);

}  // namespace nnc::rt
