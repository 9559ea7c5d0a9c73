#include "nnfw/ports.h"

#include <math.h>

#include "model/ieee.h"
#include "nnfw/types.h"
#include "package/bytes.h"
#include "threads/float_mode.h"

namespace nnc::rt {
namespace {

// Calls visit(index in the tensor, index in the caller's buffer).
template <class Visit>
void for_each_element(const Port& port, Visit visit) {
  const size_t count = size_t(port.elements());
  const size_t channels = port.is_transposed() ? size_t(port.shape[3]) : 1;
  const size_t pixels = port.is_transposed() ? size_t(port.shape.product(1, 3)) : count;
  for (size_t image = 0; image < count; image += pixels * channels) {
    for (size_t pixel = 0; pixel < pixels; ++pixel) {
      for (size_t c = 0; c < channels; ++c) visit(image + pixel * channels + c, image + c * pixels + pixel);
    }
  }
}

template <size_t size>
void reorder(const Port& port, bool is_input) {
  for_each_element(port, [&](size_t own, size_t callers) {
    char *const inside = port.copy + own * size, *const outside = port.buffer + callers * size;
    memcpy(is_input ? inside : outside, is_input ? outside : inside, size);
  });
}

template <class T, int lowest, int highest>
void convert(const Port& port, bool is_input) {
  const ScopedFloatMode mode;
  const float scale = port.quantization.scale(), zero_point = float(port.quantization.zero_point());
  T* const stored = reinterpret_cast<T*>(port.copy);
  for_each_element(port, [&](size_t own, size_t callers) {
    uint8_t* const place = reinterpret_cast<uint8_t*>(port.buffer) + callers * sizeof(float);
    if (is_input) {
      stored[own] = T(fminf(fmaxf(nearbyintf(load<float>(place) / scale) + zero_point, lowest), highest));
    } else {
      const float real = (stored[own] - zero_point) * scale;
      memcpy(place, &real, sizeof real);
    }
  });
}

void transfer(const Port& port, bool is_input) {
  if (port.holds_reals) {
    if (port.type == Type::kUint8) convert<uint8_t, 0, UINT8_MAX>(port, is_input);
    if (port.type == Type::kInt8) convert<int8_t, INT8_MIN, INT8_MAX>(port, is_input);
    if (port.type == Type::kUint16) convert<uint16_t, 0, UINT16_MAX>(port, is_input);
    if (port.type == Type::kInt16) convert<int16_t, INT16_MIN, INT16_MAX>(port, is_input);
  } else if (port.is_transposed()) {
    const size_t size = size_of(port.type);
    (size == 1 ? reorder<1> : size == 2 ? reorder<2> : size == 4 ? reorder<4> : reorder<8>)(port, is_input);
  } else if (port.bytes()) {
    memcpy(is_input ? port.copy : port.buffer, is_input ? port.buffer : port.copy, size_t(port.bytes()));
  }
}

bool overlap(const Port& a, const Port& b) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(a.buffer), second = reinterpret_cast<uintptr_t>(b.buffer);
  return first <= second ? second - first < a.buffer_bytes() : first - second < b.buffer_bytes();
}

}  // namespace

bool Port::declare_type(int given_type, Error& error) {
  if (given_type != NNFW_TYPE_TENSOR_FLOAT32)
    return error.invalid("a type can change only to float32, not to NNFW_TYPE %d", given_type);
  if (type == Type::kFloat32) return true;
  if (!is_convertible())
    return error.invalid("'%s' holds %s without a single scale, so it has no float32 form", name, name_of(type));
  return is_declared_real = true;
}

bool Port::set_buffer(int given_type, const void* given, size_t given_length, Error& error) {
  if (!given && given_length) return error.invalid("the buffer is null, but its length is not 0");
  const bool converts = given_type == NNFW_TYPE_TENSOR_FLOAT32 && is_convertible();
  if (is_declared_real && !converts)
    return error.invalid("'%s' has been set to float32, and NNFW_TYPE %d is something else", name, given_type);
  if (!converts && !stands_for(given_type, type)) {
    return error.invalid("'%s' holds %s, and NNFW_TYPE %d is something else", name, name_of(type), given_type);
  }
  buffer = static_cast<char*>(const_cast<void*>(given)), length = given_length, holds_reals = converts;
  return true;
}

bool are_long_enough(Span<Port> ports, const char* role, Error& error) {
  for (size_t k = 0; k < ports.size; ++k) {
    const Port& port = ports[k];
    if (port.length >= port.buffer_bytes()) continue;
    return error.invalid("%s %zu '%s' of shape %s needs a buffer of %llu bytes, and has %zu", role, k, port.name,
                         port.shape.text().chars, static_cast<unsigned long long>(port.buffer_bytes()), port.length);
  }
  return true;
}

bool Ports::create(const Graph& graph, Error& error) {
  input_count_ = graph.inputs.size;
  all_ = heap_.array<Port>(input_count_ + graph.outputs.size, error);
  data_ = heap_.array<void*>(all_.size, error);
  for (size_t k = 0; k < all_.size; ++k) {
    static_cast<TensorInfo&>(all_[k]) =
        graph.tensors[k < input_count_ ? graph.inputs[k] : graph.outputs[k - input_count_]];
  }
  return all_.data && data_.data;
}

void Ports::drop_copies() {
  for (Port& port : all_) port.copy = nullptr;
  copies_.clear();
}

bool Ports::needs_copy(const Port& port, bool is_output) const {
  if (port.holds_reals || port.is_transposed() || !port.bytes()) return true;
  if (reinterpret_cast<uintptr_t>(port.buffer) % size_of(port.type)) return true;
  for (size_t k = 0; is_output && k < all_.size; ++k) {
    if (&all_[k] != &port && overlap(port, all_[k])) return true;
  }
  return false;
}

bool Ports::fetch_inputs(Error& error) {
  for (size_t k = 0; k < all_.size; ++k) {
    Port& port = all_[k];
    data_[k] = port.buffer;
    if (!needs_copy(port, k >= input_count_)) continue;
    if (!port.copy && !(port.copy = static_cast<char*>(copies_.bytes(port.bytes(), error)))) return false;
    data_[k] = port.copy;
    if (k < input_count_) transfer(port, true);
  }
  return true;
}

void Ports::deliver_outputs() const {
  for (size_t k = input_count_; k < all_.size; ++k) {
    if (data_[k] == all_[k].copy) transfer(all_[k], false);
  }
}

}  // namespace nnc::rt
