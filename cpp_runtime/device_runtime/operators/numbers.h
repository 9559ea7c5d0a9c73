// Reading and writing tensors of any type as float, double, int64_t or uint64_t, so that a kernel needs no more forms.
#pragma once

#include "operators/checks.h"
#include "simd/common.h"

namespace nnc::rt {

// How many elements a kernel converts at a time, on its stack.
constexpr int kChunk = 512;

// Calls `body` with a zero of the type that x is computed in. That is `Real` for reals of up to 32 bits.
template <class Real, class Body>
void in_domain(const TensorInfo& x, Body body) {
  if (x.type == Type::kFloat64) return body(double());
  if (kind_of(x) == kReals) return body(Real());
  x.type == Type::kUint64 ? body(uint64_t()) : body(int64_t());
}

// A loop of independent steps, in the form that g++ vectorises at -O2. `kWidth` of its smallest elements fill a vector.
template <int kWidth = 4, class Step>
NNC_INLINE void for_each(int count, Step step) {
  int i = 0;
#ifndef __clang__
  NNC_INDEPENDENT for (const int whole = count & -kWidth; i < whole; ++i) step(i);
#endif
  for (; i < count; ++i) step(i);
}

// Elements in memory, and what they stand for. Indices and steps count elements.
struct Numbers {
  void* data = nullptr;
  Type type = Type::kFloat32;
  bool is_quantized = false;
  float scale = 1;
  int32_t zero_point = 0;

  Numbers() = default;
  explicit Numbers(const Tensor& x);
  Numbers(void* first, Type element) : data(first), type(element) {}
  static Numbers stored(const Tensor& x) { return {x.data(), x.type}; }
  Numbers on_grid(float step, int32_t zero) const;
  Numbers centred() const { return is_quantized ? on_grid(1, zero_point) : *this; }

  template <class T>
  bool holds() const {
    return type == (kSame<T, float>     ? Type::kFloat32
                    : kSame<T, double>  ? Type::kFloat64
                    : kSame<T, int64_t> ? Type::kInt64
                                        : Type::kUint64);
  }

  // Only float and double can take quantized numbers.
  template <class T>
  void load(int first, int count, T* to, int step = 1) const;
  // The elements themselves where they need no conversion, or else `room`.
  template <class T>
  const T* read(int first, int count, T* room) const {
    if (holds<T>()) return static_cast<T*>(data) + first;
    load(first, count, room);
    return room;
  }
  template <class T>
  T at(int index) const {
    T value;
    load(index, 1, &value);
    return value;
  }
};

// The whole tensor, even one with a scale for each channel. `centred` leaves the scales out.
template <class T>
const T* read_all(const Tensor& x, T* room, bool centred = false);

// The least and the greatest value of x's type, which are infinite for reals.
template <class T>
T extreme(const TensorInfo& x, bool greatest);

// With whatever stands for 0.
void fill_with_zeros(const Tensor& y);

struct Bounds {
  float low = -__builtin_inff(), high = __builtin_inff();
};
Bounds bounds_of(Activation activation);

// From a number of steps, which is not NaN, to a stored byte. Ties go to even.
struct ByteRounding {
  float low, high;
  int32_t zero_point;

  NNC_INLINE uint8_t operator()(float steps) const {
    constexpr float kLastPlaceIsOne = 0x1.8p23f;
    return uint8_t(bit_cast<uint32_t>(smaller(larger(steps, low), high) + kLastPlaceIsOne) + uint32_t(zero_point));
  }
};

// Where a kernel's results go, through its activation. They are converted as nnc's Cast and Quantize do.
class Results {
 public:
  explicit Results(const Numbers& to, Bounds bounds = {}) : to_(to), bounds_(bounds) {}
  explicit Results(const Layer& layer) : Results(Numbers(layer.output()), bounds_of(layer.options.activation)) {}

  // The best place to compute results in before writing them.
  template <class T>
  T* place(int first, T* room) const {
    return to_.holds<T>() ? static_cast<T*>(to_.data) + first : room;
  }

  template <class T>
  void write(int first, int count, const T* values, int step = 1) const;
  // values * factor, which overwrites them. Quantized, this is nnc's Requantize. Integers take no factor.
  template <class T>
  void write_times(int first, int count, T* values, double factor) const;
  // Quantized results, in steps of their scale.
  void write_steps(int first, int count, const float* steps, int step = 1) const;
  // From `count` elements of `from`, which start at `since`.
  void convert(int first, int count, const Numbers& from, int since) const;

  ByteRounding byte_rounding() const;

 private:
  Numbers to_;
  Bounds bounds_;
};

}  // namespace nnc::rt
