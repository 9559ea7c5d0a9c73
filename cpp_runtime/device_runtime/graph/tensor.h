// Tensors are dense and row-major, and images are NHWC.
#pragma once

#include "base/span.h"

namespace nnc::rt {

// Circle's numbers. A bool is one byte; anything but 0 is true.
enum class Type : uint8_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt32 = 2,
  kUint8 = 3,
  kInt64 = 4,
  kBool = 6,
  kInt16 = 7,
  kInt8 = 9,
  kFloat64 = 10,
  kUint64 = 12,
  kResource = 13,  // The handle of a variable.
  kUint32 = 15,
  kUint16 = 16,
};

// 0 and null for a number that is not one of these.
size_t size_of(Type type);
const char* name_of(Type type);

struct Shape {
  static constexpr int kMaxRank = 8;

  int rank = 0;
  int32_t dims[kMaxRank] = {};

  int32_t& operator[](int axis) { return dims[axis]; }
  int32_t operator[](int axis) const { return dims[axis]; }
  int32_t last() const { return rank ? dims[rank - 1] : 1; }
  bool operator==(const Shape& other) const;
  bool operator!=(const Shape& other) const { return !(*this == other); }

  // No dimension is negative, and the product of the others than 0 fits an int. Every tensor of a plan is so.
  bool is_valid() const;
  int product(int begin, int end) const;
  int elements() const { return product(0, rank); }

  struct Text {
    char chars[13 * kMaxRank + 3];
  };
  Text text() const;
};

// No scale, one, or one for each index of `axis`; and as many zero points, which lie in the type's range.
struct Quantization {
  Span<const float> scales;
  Span<const int32_t> zero_points;
  int axis = 0;

  bool operator==(const Quantization& other) const;
  float scale(int index = 0) const { return scales[scales.size > 1 ? index : 0]; }
  int32_t zero_point(int index = 0) const { return zero_points[zero_points.size > 1 ? index : 0]; }
};

enum class Storage : uint8_t {
  kComputed,  // Or given by the caller.
  kConstant,
  kVariable,  // Kept between runs, and updated by the operator that takes it. It starts as `contents`, or as zero.
};

// What a model says about a tensor. Only an input's and a stored tensor's shape count; the others are inferred.
struct TensorInfo {
  const char* name = "";
  Type type = Type::kFloat32;
  Storage storage = Storage::kComputed;
  Shape shape;
  Quantization quantization;
  Span<const uint8_t> contents;  // At any alignment.

  bool is_constant() const { return storage == Storage::kConstant; }
  bool is_quantized() const { return !quantization.scales.empty(); }
  int elements() const { return shape.elements(); }
  uint64_t bytes() const { return uint64_t(elements()) * size_of(type); }
};

// A tensor of a plan. Its data is aligned to its element, and stays where it is only for one run.
struct Tensor : TensorInfo {
  Tensor* base = nullptr;  // It lies `offset` bytes into this one or, without a base, at `memory`.
  size_t offset = 0;
  void* memory = nullptr;
  int users = 0;  // The layers that read it, and the outputs that it is.
  int index = 0;  // In its program.

  template <class T = void>
  T* data() const {
    return static_cast<T*>(base ? base->data<char>() + offset : memory);
  }
};

}  // namespace nnc::rt
