// What an operation of NNAPI accepts, and what it is translated by.
#pragma once

#include "graph/op_codes.h"
#include "nnapi/operand.h"

namespace nnc::rt::nnapi {

class Translation;

// A form lists the inputs, then `>`, then the outputs, with one letter for each operand:
//
//   T  a tensor of the leading type: that of the first T, which must be one of `types`
//   I  TENSOR_INT32      P  TENSOR_INT32, whose value a plan depends on
//   B  TENSOR_BOOL8      Q  TENSOR_QUANT8_ASYMM      U  TENSOR_QUANT16_ASYMM
//   F  a float tensor of either width      A  a tensor of any of `types`
//   W  a filter: T or, if T is quantized, per-channel      C  a bias: T or, if T is quantized, I
//   R  boxes: T or, if T is quantized, U      S  the same with TENSOR_QUANT16_SYMM
//   i  INT32      b  BOOL      f  a float as wide as T's      v  f or, if T is quantized, i
//
// A number in front repeats a letter, and `+` repeats it once or more. After `?` the operand can be omitted.
// A list may end at any `[`. Spaces mean nothing.
struct Signature {
  int32_t code;
  const char* name;
  uint32_t types;     // A bit for each OperandCode.
  const char* forms;  // Between them stands `|`.
  void (*translate)(Translation&);
  Op op;  // The core's.
};

constexpr uint32_t bit(int32_t code) { return 1u << code; }

// Null if it is not an OperationCode.
const Signature* find_signature(int32_t code);

struct Operation {
  struct Use {
    char letter;
    bool is_optional;
  };

  const Signature* signature = nullptr;
  Span<const uint32_t> inputs, outputs;
  int form = 0;
  Span<Use> uses;  // One for each input.

  // Finds the form that the operands have, and fills in `form` and `uses`.
  bool match(Span<const Operand> operands, Error& error);

  // Whether a plan depends on the value of an input, and not only on its shape.
  bool is_parameter(size_t k) const;
};

}  // namespace nnc::rt::nnapi
