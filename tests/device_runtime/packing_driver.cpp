// The runtime's packer, for ctypes.
#include "base/error.cpp"
#include "base/heap.cpp"
#include "cpu/packing.cpp"

struct Request {
  int groups, outputs, taps, inputs, lanes, vectors;
  int step_depth, takes_halves, lowest_factor, runs, is_depthwise;
  int weight_zero, weights_are_unsigned, input_zero, lowest_input, is_padded;
};

// Returns the size, and copies the bytes if that is the expected one.
extern "C" size_t pack(const Request* request, const void* weights, const void* bias, void* packed, size_t expected) {
  using namespace nnc::rt;
  const Request& r = *request;
  const Filters filters = {r.groups,
                           r.outputs,
                           r.taps,
                           r.inputs,
                           r.taps * r.inputs,
                           r.inputs,
                           weights,
                           bias,
                           {&r.weight_zero, 1},
                           r.weights_are_unsigned != 0};
  Heap heap;
  Error error;
  Span<const uint8_t> result;
  if (r.step_depth == 1) {
    result = pack_floats(filters, {r.lanes, r.vectors}, heap, error);
  } else if (r.is_depthwise) {
    result = pack_integer_depthwise(filters, r.lanes, r.takes_halves, heap, error);
  } else {
    const IntegerLayout layout({r.step_depth, r.takes_halves != 0, r.lowest_factor}, r.runs, Extremes(filters),
                               r.input_zero, r.lowest_input, r.is_padded);
    result = pack_integers(filters, {r.lanes, r.vectors}, layout, heap, error);
  }
  if (result.size == expected) memcpy(packed, result.data, expected);
  return result.size;
}
