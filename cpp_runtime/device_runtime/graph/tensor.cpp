#include "graph/tensor.h"

#include <stdio.h>
#include <string.h>

namespace nnc::rt {
namespace {

struct TypeFacts {
  Type type;
  uint8_t size;
  char name[10];
};

constexpr TypeFacts kTypes[] = {
    {Type::kFloat32, 4, "float32"},   {Type::kFloat16, 2, "float16"}, {Type::kFloat64, 8, "float64"},
    {Type::kInt8, 1, "int8"},         {Type::kUint8, 1, "uint8"},     {Type::kInt16, 2, "int16"},
    {Type::kUint16, 2, "uint16"},     {Type::kInt32, 4, "int32"},     {Type::kUint32, 4, "uint32"},
    {Type::kInt64, 8, "int64"},       {Type::kUint64, 8, "uint64"},   {Type::kBool, 1, "bool"},
    {Type::kResource, 4, "resource"},
};

const TypeFacts* facts(Type type) {
  for (const TypeFacts& each : kTypes) {
    if (each.type == type) return &each;
  }
  return nullptr;
}

template <class T>
bool same(Span<const T> a, Span<const T> b) {
  return a.size == b.size && (a.empty() || memcmp(a.data, b.data, a.size * sizeof(T)) == 0);
}

}  // namespace

size_t size_of(Type type) { return facts(type) ? facts(type)->size : 0; }
const char* name_of(Type type) { return facts(type) ? facts(type)->name : nullptr; }

bool Shape::operator==(const Shape& other) const {
  return same<int32_t>({dims, size_t(rank)}, {other.dims, size_t(other.rank)});
}

bool Shape::is_valid() const {
  if (rank < 0 || rank > kMaxRank) return false;
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    if (dims[axis] < 0 || (count *= larger(dims[axis], 1)) > INT32_MAX) return false;
  }
  return true;
}

int Shape::product(int begin, int end) const {
  int count = 1;
  for (int axis = begin; axis < end; ++axis) count *= dims[axis];
  return count;
}

Shape::Text Shape::text() const {
  Text text = {"["};
  char* end = text.chars + 1;
  for (int axis = 0; axis < smaller(rank, kMaxRank); ++axis) end += sprintf(end, axis ? ", %d" : "%d", dims[axis]);
  strcpy(end, "]");
  return text;
}

bool Quantization::operator==(const Quantization& other) const {
  return same(scales, other.scales) && same(zero_points, other.zero_points) && (scales.size < 2 || axis == other.axis);
}

}  // namespace nnc::rt
