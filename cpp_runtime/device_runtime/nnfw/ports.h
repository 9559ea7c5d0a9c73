// The caller's buffers. One that the engine cannot use as it is goes through a copy.
#pragma once

#include "base/heap.h"
#include "graph/model.h"

namespace nnc::rt {

struct Port : TensorInfo {
  char* buffer = nullptr;
  size_t length = 0;
  bool holds_reals = false;       // Of a quantized tensor.
  bool is_declared_real = false;  // By nnfw_set_input_type, so that every buffer holds reals.
  bool is_channels_first = false;
  char* copy = nullptr;

  bool is_convertible() const { return quantization.scales.size == 1 && size_of(type) <= 2; }
  bool declare_type(int given_type, Error& error);
  bool set_buffer(int given_type, const void* given, size_t given_length, Error& error);
  uint64_t buffer_bytes() const { return holds_reals ? uint64_t(elements()) * sizeof(float) : bytes(); }
  bool is_transposed() const { return is_channels_first && shape.rank == 4; }
};

class Ports {
 public:
  bool create(const Graph& graph, Error& error);
  Span<Port> inputs() const { return {all_.data, input_count_}; }
  Span<Port> outputs() const { return {all_.data + input_count_, all_.size - input_count_}; }

  // Call this when a shape has changed.
  void drop_copies();

  // Around a run, whose buffers must be long enough. In between, the data is as `Plan::run` wants it.
  bool fetch_inputs(Error& error);
  void* const* input_data() const { return data_.data; }
  void* const* output_data() const { return data_.data + input_count_; }
  void deliver_outputs() const;

 private:
  bool needs_copy(const Port& port, bool is_output) const;

  Heap heap_, copies_;
  Span<Port> all_;
  Span<void*> data_;
  size_t input_count_ = 0;
};

bool are_long_enough(Span<Port> ports, const char* role, Error& error);

}  // namespace nnc::rt
