// What the shape rules share. A function that returns false has told the error why.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

// Sets of the kinds of elements. Quantized ones are real.
using Kinds = int;
constexpr Kinds kReals = 1, kIntegers = 2, kBools = 4, kNumbers = kReals | kIntegers, kAnyKind = kNumbers | kBools;

bool is_float(Type type);
bool is_byte(Type type);
// An integer of 32 or 64 bits is a plain number, whatever scale the model gives it.
bool has_scale(const TensorInfo& x);
Kinds kind_of(const TensorInfo& x);

// These three allow one scale at most.
bool require_kind(const TensorInfo& x, Kinds kinds, Error& error);
bool require_like(const TensorInfo& x, const TensorInfo& model, Error& error);       // Type and kind.
bool require_same_grid(const TensorInfo& x, const TensorInfo& model, Error& error);  // Also scale and zero point.

bool require_type(const TensorInfo& x, Type type, Error& error);
bool require_rank(const TensorInfo& x, int rank, Error& error);
bool require_scalar(const TensorInfo& x, const char* what, Error& error);
bool require_constant(const TensorInfo& x, const char* what, Error& error);
bool require_all_inputs(const Layer& layer, Error& error);
bool require_clamp(const Layer& layer, Error& error);  // As its activation, if it has one.

// Counts a negative axis from the end.
bool find_axis(int64_t given, int rank, int& axis, Error& error);
bool read_axis(const Tensor& operand, int rank, int& axis, Error& error);
// Bit k stands for axis k.
bool read_axes(const Tensor& operand, int rank, unsigned& axes, Error& error);

// The elements of an int32 or int64 tensor.
class Integers {
 public:
  static constexpr int kAnyCount = -1;

  explicit Integers(const Tensor& tensor) : tensor_(tensor) {}
  bool require(const char* what, Error& error, int count = kAnyCount) const;
  bool require_constant(const char* what, Error& error, int count = kAnyCount) const;

  int size() const { return tensor_.elements(); }
  // Held to just beyond any extent, so that sums and products of two cannot overflow.
  int64_t operator[](int index) const;

 private:
  const Tensor& tensor_;
};

// A shape in the making, which may turn out too large.
class Extents {
 public:
  Extents& add(int64_t extent);
  Extents& add(const Shape& shape, int begin, int end);
  Extents& add(const Integers& extents);
  bool assign(Shape& shape, Error& error) const;

 private:
  Shape shape_;
  bool has_too_many_ = false, is_negative_ = false, is_too_large_ = false;
};

bool read_shape(const Tensor& operand, Shape& shape, Error& error);
// Widens `shape` to what numpy makes of the two.
bool broadcast(Shape& shape, const Shape& other, Error& error);

}  // namespace nnc::rt
