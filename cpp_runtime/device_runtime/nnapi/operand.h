// The operands of a model, and what NNAPI's operand types are to the core.
#pragma once

#include "NeuralNetworks.h"
#include "base/error.h"
#include "graph/tensor.h"

namespace nnc::rt::nnapi {

struct TypeFacts {
  enum Scaling : uint8_t { kNone, kIgnored, kAsymmetric, kSymmetric };

  const char* name;
  Type element;
  bool is_tensor;
  Scaling scaling;
};

// For a valid OperandCode.
const TypeFacts& facts_of(int32_t code);

struct OperandType {
  int32_t code = 0;
  Shape shape;  // As declared: 0 is an unknown dimension, and a tensor of rank 0 has an unknown rank.
  float scale = 0;
  int32_t zero_point = 0;

  bool read(const ANeuralNetworksOperandType& given, Error& error);

  const TypeFacts& facts() const { return facts_of(code); }
  bool has_known_shape() const;
  // Whether `other` agrees with everything that is known of the shape.
  bool allows(const Shape& other) const;
  uint64_t bytes() const { return uint64_t(shape.elements()) * size_of(facts().element); }
  // Checks that the shape is known, and that a value of it has this size.
  bool check_length(size_t length, Error& error) const;
};

struct Operand {
  enum Role : uint8_t { kTemporary, kInput, kOutput, kConstant, kOmitted };

  OperandType type;
  Role role = kTemporary;
  const uint8_t* value = nullptr;  // A constant's, at any alignment.
  Quantization channels;           // Only for TENSOR_QUANT8_SYMM_PER_CHANNEL.

  // Finishing the model sets these.
  int32_t writer = -1;        // The operation.
  bool is_parameter = false;  // A plan depends on its value.
  bool is_optional = false;   // Some operation could do without it.
};

}  // namespace nnc::rt::nnapi
