// NNAPI's LSTM cell in fixed point.
#include <math.h>

#include "operators/families.h"
#include "operators/sequence.h"

namespace nnc::rt {
namespace {

enum Gate { kInput, kForget, kCandidate, kOutput };

// Every stage rounds to 16 bits, of which `bits` are fractional.
float fixed(double value, int bits) {
  return float(ldexp(fmin(fmax(round(ldexp(value, bits)), -32768), 32767), -bits));
}

constexpr size_t kFirstRecurrent = 5, kFirstBias = 9, kOldMemory = 13, kOldHidden = 14;
constexpr int kGateBits = 15, kSumBits = 12, kMemoryBits = 11, kHiddenBits = 7, kHiddenZero = 128;

bool require_grid(const Tensor& x, Type type, int bits, int32_t zero_point, Error& error) {
  const Quantization& grid = x.quantization;
  if (x.type == type && grid.scales.size == 1 && grid.scale() == ldexpf(1, -bits) && grid.zero_point() == zero_point) {
    return true;
  }
  return error.invalid("'%s' must be %s, with the scale 2^-%d and the zero point %d", x.name, name_of(type), bits,
                       zero_point);
}

bool infer_quantized(Layer& layer, Heap&, Error& error) {
  const Tensor &input = layer.input(), &first_weights = layer.input(1);
  if (!require_rank(input, 2, error) || !require_rank(first_weights, 2, error)) return false;
  if (!first_weights.is_quantized()) return error.invalid("its weights have no scale");
  const int units = first_weights.shape[0];
  for (size_t k = 1; k < kFirstBias; ++k) {
    const Shape shape = {2, {units, k < kFirstRecurrent ? input.shape[1] : units}};
    if (!require_type(layer.input(k), Type::kUint8, error) ||
        !require_same_grid(layer.input(k), first_weights, error) ||
        !require_shape(layer.input(k), shape, "a gate's weights", error)) {
      return false;
    }
  }
  for (size_t k = kFirstBias; k < kOldMemory; ++k) {
    if (!require_type(layer.input(k), Type::kInt32, error)) return false;
    if (!require_shape(layer.input(k), {1, {units}}, "a gate's bias", error)) return false;
  }
  const Shape state = layer.output(0).shape = layer.output(1).shape = {2, {input.shape[0], units}};
  return require_shape(layer.input(kOldMemory), state, "the state", error) &&
         require_shape(layer.input(kOldHidden), state, "the state", error) &&
         require_grid(input, Type::kUint8, kHiddenBits, kHiddenZero, error) &&
         require_grid(layer.input(kOldHidden), Type::kUint8, kHiddenBits, kHiddenZero, error) &&
         require_grid(layer.output(1), Type::kUint8, kHiddenBits, kHiddenZero, error) &&
         require_grid(layer.input(kOldMemory), Type::kInt16, kMemoryBits, 0, error) &&
         require_grid(layer.output(0), Type::kInt16, kMemoryBits, 0, error);
}

// An element of two matrices that stand side by side, less its zero point.
int joined(const Tensor& left, const Tensor& right, int row, int64_t column) {
  const bool is_left = column < left.shape[1];
  const Tensor& half = is_left ? left : right;
  return half.data<uint8_t>()[row * half.shape[1] + column - (is_left ? 0 : left.shape[1])] -
         half.quantization.zero_point();
}

// Android, its vectors and its clients put the recurrent weights first, although the input comes before the state.
float quantized_gate(const Layer& layer, size_t gate, int sequence, int unit) {
  const Tensor &input = layer.input(), &hidden = layer.input(kOldHidden);
  int64_t sum = layer.input(kFirstBias + gate).data<int32_t>()[unit];
  for (int64_t k = 0; k < int64_t(input.shape[1]) + hidden.shape[1]; ++k) {
    sum += joined(layer.input(kFirstRecurrent + gate), layer.input(1 + gate), unit, k) *
           joined(input, hidden, sequence, k);
  }
  float value = fixed(ldexp(double(sum) * layer.input(1).quantization.scale(), -kHiddenBits), kSumBits);
  activate(gate == kCandidate ? Activation::kTanh : Activation::kSigmoid, &value, 1);
  return fixed(value, kGateBits);
}

bool run_quantized(const Layer& layer, void*, Error&) {
  const int units = layer.output().shape[1];
  for (int k = 0; k < layer.output().elements(); ++k) {
    const auto gate = [&](size_t which) -> double { return quantized_gate(layer, which, k / units, k % units); };
    const double old = ldexp(layer.input(kOldMemory).data<int16_t>()[k], -kMemoryBits);
    const float added = fixed(fixed(gate(kInput) * gate(kCandidate), kGateBits), kMemoryBits);
    const float memory = fixed(added + fixed(gate(kForget) * old, kMemoryBits), kMemoryBits);
    const float hidden = fixed(gate(kOutput) * fixed(tanhf(fixed(memory, kSumBits)), kGateBits), kGateBits);
    layer.output(0).data<int16_t>()[k] = int16_t(ldexpf(memory, kMemoryBits));
    layer.output(1).data<uint8_t>()[k] = uint8_t(fminf(roundf(ldexpf(hidden, kHiddenBits)) + kHiddenZero, 255));
  }
  return true;
}

constexpr Operator kOperators[] = {{Op::QUANTIZED_16BIT_LSTM, 15, 15, 2, infer_quantized, run_quantized}};

}  // namespace

const Family kQuantizedLstm = kOperators;

}  // namespace nnc::rt
