#include "nnapi/rules.h"

namespace nnc::rt::nnapi::rules {
namespace {

// NNAPI has no tensors of rank 0: what loses its last axis has the shape [1].
void emit_with_an_axis(Translation& t, IntList inputs) {
  t.emit(inputs);
  if (!t.output_type().allows({1, {1}}) || t.builder.infer(t.result()).shape.rank > 0) return;
  t.result() = t.builder.apply(Op::RESHAPE, {{t.result(), t.builder.vector({{1}})}});
}

// Recurrent layers have tanh and the logistic function too, under the core's numbers.
void read_recurrent_activation(Translation& t, size_t k) {
  const Activation activation = Activation(t.integer(k));
  if (activation != Activation::kTanh && activation != Activation::kSigmoid) return read_activation(t, k);
  t.options.activation = activation;
}

size_t first_scalar(const Translation& t) {
  size_t k = 0;
  while (t.type(k).facts().is_tensor) ++k;
  return k;
}

}  // namespace

void read_activation(Translation& t, size_t k) {
  const int32_t code = t.integer(k);
  if (code < ANEURALNETWORKS_FUSED_NONE || code > ANEURALNETWORKS_FUSED_RELU6) {
    t.error.invalid("its input %zu is %d, which is not an activation", k, code);
  }
  t.options.activation = Activation(code);
}

void direct(Translation& t) { t.emit(t.tensors(0, true)); }

void pointwise(Translation& t) {
  t.is_nchw = true;
  for (size_t k = 0; k < t.count(); ++k) {
    if (t.type(k).facts().is_tensor) {
      t.is_nchw &= t.has_nhwc(k);
    } else {
      read_activation(t, k);
    }
  }
  t.emit(t.tensors(t.count()));
}

void cast(Translation& t) {
  Builder& builder = t.builder;
  const Type target = t.output_type().facts().element;
  int32_t source = t.tensor(0);
  if (target == Type::kFloat16) source = builder.convert(Op::CAST, source, target);
  if (target == Type::kUint8 && builder.info(source).type != target) {
    const float lowest = 0, highest = 255;  // It saturates, where the core's cast would wrap around.
    source = builder.convert(Op::CAST, source, Type::kFloat32);
    source = builder.apply(Op::MAXIMUM, {{source, builder.scalar(Type::kFloat32, &lowest)}});
    source = builder.apply(Op::MINIMUM, {{source, builder.scalar(Type::kFloat32, &highest)}});
  }
  t.emit({{source}});
}

void concatenation(Translation& t) {
  t.options.axis = t.integer(t.count() - 1);
  t.emit(t.tensors());
}

void gather(Translation& t) {
  t.options.axis = t.integer(1);
  t.emit(t.tensors());
}

void split(Translation& t) {
  const size_t outputs = t.operation().outputs.size;
  if (size_t(t.integer(2)) != outputs) t.error.invalid("it has %zu outputs for %d parts", outputs, t.integer(2));
  t.emit({{t.tensor(1), t.tensor(0)}});
}

void transpose(Translation& t) {
  if (!t.is_omitted(1)) return direct(t);
  const int rank = t.rank(0);
  int32_t reversed[Shape::kMaxRank];
  for (int axis = 0; axis < rank; ++axis) reversed[axis] = rank - 1 - axis;
  t.emit({{t.tensor(0), t.builder.vector(Span<const int32_t>(reversed, size_t(rank)))}});
}

void squeeze(Translation& t) {
  t.options.dims = t.integers(1);
  emit_with_an_axis(t, {{t.tensor(0)}});
}

void strided_slice(Translation& t) {
  t.options.begin_mask = t.integer(4), t.options.end_mask = t.integer(5), t.options.shrink_axis_mask = t.integer(6);
  emit_with_an_axis(t, t.tensors());
}

void pad_v2(Translation& t) {
  if (t.type(2).code != ANEURALNETWORKS_INT32) return direct(t);
  const uint8_t stored = uint8_t(t.integer(2));
  if (stored != t.integer(2)) t.error.invalid("it cannot fill 8 bits with %d", t.integer(2));
  t.emit({{t.tensor(0), t.tensor(1), t.builder.scalar(Type::kUint8, &stored)}});
}

void reduction(Translation& t) {
  t.options.keep_dims = t.type(2).code == ANEURALNETWORKS_BOOL ? t.flag(2) : t.integer(2) > 0;
  emit_with_an_axis(t, t.tensors());
}

void arg_extreme(Translation& t) { emit_with_an_axis(t, t.tensors(0, true)); }

void softmax(Translation& t) {
  t.options.beta = t.real(1), t.options.axis = t.integer(2, -1);
  if (!(t.options.beta > 0)) t.error.invalid("beta must be positive, not %g", t.options.beta);
  t.emit(t.tensors());
}

void l2_normalization(Translation& t) {
  t.options.axis = t.integer(1, -1);
  t.emit(t.tensors());
}

void local_response_normalization(Translation& t) {
  Options& options = t.options;
  options.radius = t.integer(1), options.bias = t.real(2), options.alpha = t.real(3), options.beta = t.real(4);
  options.axis = t.integer(5, -1);
  t.emit(t.tensors());
}

void lsh_projection(Translation& t) {
  int32_t hashed = t.tensor(1);
  // It is the bytes that count.
  if (t.type(1).code == ANEURALNETWORKS_TENSOR_FLOAT16) hashed = t.builder.convert(Op::CAST, hashed, Type::kFloat16);
  // The two sparse kinds have each other's numbers in the core, where 1 means what it does in Circle.
  const int32_t kind = t.integer(3);
  t.options.mode = kind == 1 ? 3 : kind == 3 ? 1 : kind;
  t.emit({{t.tensor(0), hashed, t.tensor(2)}});
}

void lstm(Translation& t) {
  const Op op = t.operation().signature->op;
  const size_t k = first_scalar(t);
  read_recurrent_activation(t, k);
  t.options.cell_clip = t.real(k + 1), t.options.proj_clip = t.real(k + 2);
  if (op == Op::UNIDIRECTIONAL_SEQUENCE_LSTM) t.options.time_major = t.flag(k + 3);
  if (op == Op::BIDIRECTIONAL_SEQUENCE_LSTM)
    t.options.merge_outputs = t.flag(k + 3), t.options.time_major = t.flag(k + 4);
  t.emit(t.tensors());
}

void rnn(Translation& t) {
  const size_t k = first_scalar(t);
  read_recurrent_activation(t, k);
  if (t.operation().signature->op == Op::BIDIRECTIONAL_SEQUENCE_RNN) {
    t.options.time_major = t.flag(k + 1), t.options.merge_outputs = t.flag(k + 2);
    if (t.is_omitted(k - 3) != t.is_omitted(k - 2))
      t.error.invalid("its auxiliary operands must be all given or all omitted");
  } else {
    const int32_t time_major = t.integer(k + 1);
    if (time_major != 0 && time_major != 1) t.error.invalid("timeMajor must be 0 or 1, not %d", time_major);
    t.options.time_major = time_major;
  }
  t.emit(t.tensors());
}

void svdf(Translation& t) {
  t.options.rank = t.integer(5);
  read_recurrent_activation(t, 6);
  t.emit(t.tensors());
}

}  // namespace nnc::rt::nnapi::rules
