// From a finished model, and what one execution says about its inputs, to a graph of the core.
#pragma once

#include "graph/operator.h"
#include "nnapi/builder.h"
#include "nnapi/model.h"

namespace nnc::rt::nnapi {

struct Argument {
  Shape shape;
  const void* data = nullptr;  // Null if it is omitted. Only a parameter's is read.
};

// Inside the graph float16 is widened to float32, and an NCHW image stays NHWC for as long as its readers allow.
class Translation {
 public:
  // The graph refers to the model, to the heap, and to the data of the parameters.
  Translation(const ANeuralNetworksModel& model, Heap& heap, Error& error)
      : builder(heap, error), error(error), model_(model), heap_(heap) {}

  // The graph's inputs are those of the model's that are neither omitted nor parameters.
  bool translate(Span<const Argument> arguments, Graph& graph);
  // Compares the tensors of the graph's plan with the dimensions that the model declares.
  bool check_shapes(Span<const Tensor> planned);

  // The rest is for the function that translates one operation. `k` counts that operation's inputs.
  const Operation& operation() const { return *operation_; }
  size_t count() const { return operation_->inputs.size; }
  const OperandType& type(size_t k) const { return model_.operands[operation_->inputs[k]].type; }
  const OperandType& output_type() const { return model_.operands[operation_->outputs[0]].type; }
  bool is_omitted(size_t k) const { return values_[operation_->inputs[k]].is_omitted; }

  // Scalars. Beyond the last input they have their default.
  int32_t integer(size_t k, int32_t absent = 0);
  float real(size_t k);
  bool flag(size_t k);

  Span<const int32_t> integers(size_t k);
  int rank(size_t k);
  int32_t dimension(size_t k, int axis);
  int32_t image_dimension(size_t k, int axis);  // `axis` counts as in NHWC.

  int32_t tensor(size_t k);
  int32_t image(size_t k);  // NHWC, if `is_nchw` is set.
  bool has_nhwc(size_t k) const { return values_[operation_->inputs[k]].nhwc != kOmitted; }
  // The inputs that are tensors, in their order. The first `images` of them are images.
  Span<const int32_t> tensors(size_t images = 0, bool with_scalars = false);

  // Adds the node that writes the operation's outputs. The first one is an image if `is_nchw` is set.
  void emit(Op op, IntList inputs);
  void emit(IntList inputs) { emit(operation_->signature->op, inputs); }
  // The tensor that the first output has so far, to add to it.
  int32_t& result() { return values_[operation_->outputs[0]].plain; }

  Builder builder;
  Error& error;

  // They start afresh with each operation.
  Options options;
  bool is_nchw = false;
  bool is_in_float = false;  // Quantized inputs are dequantized, and quantized outputs are computed as floats.

 private:
  struct Value {
    int32_t plain = kOmitted, nhwc = kOmitted;  // Each is made when it is first needed.
    const void* constant = nullptr;
    Shape shape;
    bool is_omitted = false;
  };

  void bind(uint32_t index, const Argument& argument);
  TensorInfo describe(uint32_t index);
  int32_t widen(int32_t tensor);
  int32_t plain(uint32_t index);
  int32_t for_reading(int32_t tensor);
  bool check_given(size_t k);
  template <class T>
  T scalar(size_t k, T absent);

  const ANeuralNetworksModel& model_;
  Heap& heap_;
  Heap temporary_;
  Span<Value> values_;  // One for each operand.
  const Operation* operation_ = nullptr;
};

}  // namespace nnc::rt::nnapi
