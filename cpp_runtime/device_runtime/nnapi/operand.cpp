#include "nnapi/operand.h"

#include <float.h>

namespace nnc::rt::nnapi {
namespace {

// By OperandCode. A bias carries its scale as a TENSOR_INT32, but the scale follows from the other operands'.
constexpr TypeFacts kTypes[] = {
    {"FLOAT32", Type::kFloat32, false, TypeFacts::kNone},
    {"INT32", Type::kInt32, false, TypeFacts::kNone},
    {"UINT32", Type::kUint32, false, TypeFacts::kNone},
    {"TENSOR_FLOAT32", Type::kFloat32, true, TypeFacts::kNone},
    {"TENSOR_INT32", Type::kInt32, true, TypeFacts::kIgnored},
    {"TENSOR_QUANT8_ASYMM", Type::kUint8, true, TypeFacts::kAsymmetric},
    {"BOOL", Type::kBool, false, TypeFacts::kNone},
    {"TENSOR_QUANT16_SYMM", Type::kInt16, true, TypeFacts::kSymmetric},
    {"TENSOR_FLOAT16", Type::kFloat16, true, TypeFacts::kNone},
    {"TENSOR_BOOL8", Type::kBool, true, TypeFacts::kNone},
    {"FLOAT16", Type::kFloat16, false, TypeFacts::kNone},
    {"TENSOR_QUANT8_SYMM_PER_CHANNEL", Type::kInt8, true, TypeFacts::kNone},
    {"TENSOR_QUANT16_ASYMM", Type::kUint16, true, TypeFacts::kAsymmetric},
    {"TENSOR_QUANT8_SYMM", Type::kInt8, true, TypeFacts::kSymmetric},
};

bool is_valid_scaling(const TypeFacts& facts, float scale, int32_t zero_point) {
  if (facts.scaling == TypeFacts::kIgnored) return true;
  if (facts.scaling == TypeFacts::kNone) return scale == 0 && zero_point == 0;
  const int32_t highest = facts.scaling == TypeFacts::kSymmetric ? 0 : (1 << 8 * size_of(facts.element)) - 1;
  return scale > 0 && scale <= FLT_MAX && zero_point >= 0 && zero_point <= highest;
}

}  // namespace

const TypeFacts& facts_of(int32_t code) { return kTypes[code]; }

bool OperandType::read(const ANeuralNetworksOperandType& given, Error& error) {
  if (uint32_t(given.type) >= Span<const TypeFacts>(kTypes).size) {
    return error.invalid("%d is not an operand type of NNAPI 1.2", given.type);
  }
  code = given.type, scale = given.scale, zero_point = given.zeroPoint;
  if ((given.dimensionCount == 0) != (given.dimensions == nullptr)) {
    return error.invalid("`dimensions` must be NULL exactly if `dimensionCount` is 0");
  }
  const uint32_t most = facts().is_tensor ? Shape::kMaxRank : 0;
  if (given.dimensionCount > most) {
    return error.invalid("a %s cannot have %u dimensions, only up to %u", facts().name, given.dimensionCount, most);
  }
  shape.rank = int(given.dimensionCount);
  for (int axis = 0; axis < shape.rank; ++axis) shape[axis] = int32_t(given.dimensions[axis]);
  if (!shape.is_valid()) return error.invalid("a tensor cannot have 2^31 elements or more");
  return is_valid_scaling(facts(), scale, zero_point) ||
         error.invalid("a %s cannot have the scale %g and the zero point %d", facts().name, scale, zero_point);
}

bool OperandType::has_known_shape() const { return !facts().is_tensor || (shape.rank > 0 && shape.elements() > 0); }

bool OperandType::allows(const Shape& other) const {
  if (shape.rank == 0) return true;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] != 0 && shape[axis] != other[axis]) return false;
  }
  return shape.rank == other.rank;
}

bool OperandType::check_length(size_t length, Error& error) const {
  if (!has_known_shape()) return error.invalid("it needs all of its dimensions, but has %s", shape.text().chars);
  return length == bytes() || error.invalid("a %s of shape %s has %llu bytes, not %zu", facts().name,
                                            shape.text().chars, static_cast<unsigned long long>(bytes()), length);
}

}  // namespace nnc::rt::nnapi
