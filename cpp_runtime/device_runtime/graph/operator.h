// An operator is a shape rule and a plain reference kernel. Each family in operators/ is a table of them.
#pragma once

#include "graph/model.h"

namespace nnc::rt {

struct Layer;

struct Operator {
  static constexpr int kAny = INT32_MAX;

  Op op;
  int fewest_inputs, most_inputs;  // The first `fewest_inputs` are never omitted.
  int outputs;                     // Or kAny.

  // Checks the operands, the options and the types that the model gives the outputs, and sets the outputs' shapes.
  // Whatever it accepts, `run` must compute within the tensors. The caller checks that the new shapes are valid.
  bool (*infer)(Layer& layer, Heap& heap, Error& error);

  // Fails only for data that has no result, such as an index out of range. No output overlaps another tensor, and some
  // output has elements. If every input is constant, it is called once, straight after `infer`.
  bool (*run)(const Layer& layer, void* scratch, Error& error);
};

// A node of a plan.
struct Layer {
  const Node* node = nullptr;
  const Operator* definition = nullptr;
  Options options;
  Span<Tensor*> inputs, outputs;
  Tensor* residual = nullptr;  // Fused: added to the result before the activation. Only for the shared kernels.

  // `infer` may set these.
  uint64_t scratch_bytes = 0;
  void* context = nullptr;  // For a custom operator it starts as CustomOperator's.
  bool is_view = false;     // The output has the bytes of input 0, so a plan may skip `run`.
  bool is_known = false;    // `run` reads only shapes and constants, so the outputs are constant.
  bool is_impure = false;   // It runs every time, even if its inputs are constant.

  Op op() const { return node->op; }
  const Tensor& input(size_t k = 0) const { return *inputs[k]; }
  const Tensor* optional(size_t k) const { return k < inputs.size ? inputs[k] : nullptr; }
  Tensor& output(size_t k = 0) const { return *outputs[k]; }
};

struct CustomOperator {
  const char* code;
  const Operator* definition;
  void* context;
};

// Null if the runtime does not have it.
const Operator* find_operator(Op op);

}  // namespace nnc::rt
