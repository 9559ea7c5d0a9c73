#include "nnapi/translation.h"

#include <stdio.h>

#include "nnapi/grids.h"
#include "operators/numbers.h"

namespace nnc::rt::nnapi {
namespace {

constexpr int32_t kToNhwc[] = {0, 2, 3, 1}, kToNchw[] = {0, 3, 1, 2};

}  // namespace

bool Translation::translate(Span<const Argument> arguments, Graph& graph) {
  values_ = temporary_.array<Value>(model_.operands.size, error);
  const Span<int32_t> outputs = heap_.array<int32_t>(model_.outputs.size, error);
  if (error.kind()) return false;
  for (size_t index = 0; index < values_.size; ++index) {
    const Operand& operand = model_.operands[index];
    values_[index].constant = operand.value, values_[index].shape = operand.type.shape;
    values_[index].is_omitted = operand.role == Operand::kOmitted;
  }
  for (size_t k = 0; k < arguments.size; ++k) bind(model_.inputs[k], arguments[k]);
  for (uint32_t position : model_.order) {
    operation_ = &model_.operations[position];
    options = {}, is_nchw = is_in_float = false;
    if (check_grids(*operation_, model_.operands, error)) operation_->signature->translate(*this);
    if (error.kind()) return error.within("operation %u, %s", position, operation_->signature->name);
  }
  for (size_t k = 0; k < outputs.size; ++k) {
    outputs[k] = plain(model_.outputs[k]);
    if (model_.operands[model_.outputs[k]].type.facts().element == Type::kFloat16) {
      outputs[k] = builder.convert(Op::CAST, outputs[k], Type::kFloat16);
    }
  }
  graph = builder.graph(outputs);
  return !error.kind();
}

bool Translation::check_shapes(Span<const Tensor> planned) {
  for (size_t index = 0; index < values_.size; ++index) {
    const Value& value = values_[index];
    if (value.plain == kOmitted && value.nhwc == kOmitted) continue;
    Shape shape = planned[size_t(value.plain != kOmitted ? value.plain : value.nhwc)].shape;
    if (value.plain == kOmitted) shape = {shape.rank, {shape[0], shape[3], shape[1], shape[2]}};
    const OperandType& declared = model_.operands[index].type;
    if (declared.allows(shape)) continue;
    return error.invalid("operand %zu is declared as %s, but comes out as %s", index, declared.shape.text().chars,
                         shape.text().chars);
  }
  return true;
}

void Translation::bind(uint32_t index, const Argument& argument) {
  Value& value = values_[index];
  value.shape = argument.shape, value.is_omitted = !argument.data;
  if (model_.operands[index].is_parameter) {
    value.constant = argument.data;
  } else if (argument.data) {
    value.plain = widen(builder.add_input(describe(index)));
  }
}

TensorInfo Translation::describe(uint32_t index) {
  const Operand& operand = model_.operands[index];
  const TypeFacts& facts = operand.type.facts();
  char name[24];
  const char* const kept = heap_.text(name, size_t(sprintf(name, "operand %u", index)), error);
  TensorInfo tensor;
  tensor.name = kept ? kept : "", tensor.type = facts.element, tensor.shape = values_[index].shape;
  tensor.quantization = operand.channels;
  if (facts.scaling == TypeFacts::kAsymmetric || facts.scaling == TypeFacts::kSymmetric) {
    tensor.quantization = {{&operand.type.scale, 1}, {&operand.type.zero_point, 1}};
  }
  if (values_[index].constant) {
    tensor.storage = Storage::kConstant;
    tensor.contents = {static_cast<const uint8_t*>(values_[index].constant), size_t(tensor.bytes())};
  }
  return tensor;
}

int32_t Translation::widen(int32_t tensor) {
  return builder.info(tensor).type == Type::kFloat16 ? builder.convert(Op::CAST, tensor, Type::kFloat32) : tensor;
}

int32_t Translation::plain(uint32_t index) {
  Value& value = values_[index];
  if (value.plain != kOmitted) return value.plain;
  return value.plain = value.constant ? widen(builder.add(describe(index)))
                                      : builder.apply(Op::TRANSPOSE, {{value.nhwc, builder.vector(kToNchw)}});
}

bool Translation::check_given(size_t k) {
  if (is_omitted(k) && !operation_->uses[k].is_optional) error.invalid("its input %zu cannot be omitted", k);
  return !is_omitted(k);
}

template <class T>
T Translation::scalar(size_t k, T absent) {
  if (k < count() && check_given(k)) memcpy(&absent, values_[operation_->inputs[k]].constant, sizeof(T));
  return absent;
}

int32_t Translation::integer(size_t k, int32_t absent) { return scalar(k, absent); }

bool Translation::flag(size_t k) { return scalar<uint8_t>(k, 0); }

float Translation::real(size_t k) {
  if (type(k).code == ANEURALNETWORKS_FLOAT32) return scalar(k, 0.f);
  uint16_t half = scalar<uint16_t>(k, 0);
  return Numbers(&half, Type::kFloat16).at<float>(0);
}

Span<const int32_t> Translation::integers(size_t k) {
  if (!check_given(k)) return {};
  const TensorInfo known = builder.infer(tensor(k));
  if (!known.is_constant()) error.unsupported("its input %zu is too large to be a parameter", k);
  return {reinterpret_cast<const int32_t*>(known.contents.data), known.contents.size / sizeof(int32_t)};
}

int Translation::rank(size_t k) {
  const int declared = values_[operation_->inputs[k]].shape.rank;
  return declared ? declared : builder.infer(tensor(k)).shape.rank;
}

int32_t Translation::dimension(size_t k, int axis) {
  const int32_t declared = values_[operation_->inputs[k]].shape[axis];
  if (declared) return declared;
  return has_nhwc(k) ? builder.infer(values_[operation_->inputs[k]].nhwc).shape[kToNchw[axis]]
                     : builder.infer(tensor(k)).shape[axis];
}

int32_t Translation::image_dimension(size_t k, int axis) { return dimension(k, is_nchw ? kToNhwc[axis] : axis); }

int32_t Translation::for_reading(int32_t tensor) {
  if (!is_in_float || !builder.info(tensor).is_quantized()) return tensor;
  return builder.convert(Op::DEQUANTIZE, tensor, Type::kFloat32);
}

int32_t Translation::tensor(size_t k) { return check_given(k) ? for_reading(plain(operation_->inputs[k])) : kOmitted; }

int32_t Translation::image(size_t k) {
  if (!is_nchw || is_omitted(k)) return tensor(k);
  const uint32_t index = operation_->inputs[k];
  if (!has_nhwc(k)) values_[index].nhwc = builder.apply(Op::TRANSPOSE, {{plain(index), builder.vector(kToNhwc)}});
  return for_reading(values_[index].nhwc);
}

Span<const int32_t> Translation::tensors(size_t images, bool with_scalars) {
  List<int32_t> found;
  for (size_t k = 0; k < count(); ++k) {
    if (with_scalars || type(k).facts().is_tensor) found.add(k < images ? image(k) : tensor(k), temporary_, error);
  }
  return found;
}

void Translation::emit(Op op, IntList inputs) {
  const Span<int32_t> written = temporary_.array<int32_t>(operation_->outputs.size, error);
  const Span<int32_t> results = temporary_.array<int32_t>(operation_->outputs.size, error);
  if (error.kind()) return;
  for (size_t k = 0; k < written.size; ++k) {
    TensorInfo info = describe(operation_->outputs[k]);
    if (info.type == Type::kFloat16) info.type = Type::kFloat32;
    results[k] = builder.add(info);
    written[k] = is_in_float && info.is_quantized() ? builder.like(results[k], Type::kFloat32) : results[k];
  }
  builder.add(op, inputs, Span<const int32_t>(written), options);
  for (size_t k = 0; k < written.size; ++k) {
    if (written[k] != results[k]) builder.add(Op::QUANTIZE, {{written[k]}}, {{results[k]}});
    Value& value = values_[operation_->outputs[k]];
    (is_nchw && k == 0 ? value.nhwc : value.plain) = results[k];
  }
}

}  // namespace nnc::rt::nnapi
