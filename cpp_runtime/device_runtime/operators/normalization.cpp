// Operators that scale each line of a tensor by a sum over it.
#include "operators/families.h"
#include "operators/functions.h"
#include "operators/numbers.h"
#include "operators/walk.h"
#include "simd/scalar_math.h"
#include "target.h"

namespace nnc::rt {
namespace {

bool infer_lines(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  Options& o = layer.options;
  if (!require_kind(x, kReals, error) || !require_kind(layer.output(), kReals, error) || !require_clamp(layer, error) ||
      !find_axis(o.axis, x.shape.rank, o.axis, error)) {
    return false;
  }
  layer.output().shape = x.shape, layer.scratch_bytes = 2 * sizeof(double) * uint64_t(x.shape[o.axis]);
  return o.radius >= 0 || error.invalid("its radius %d must not be negative", o.radius);
}

// Gives each line to `transform`, to change in place, with room for another after it.
template <class T>
void by_line(const Layer& layer, const Numbers& x, void* scratch, void (*transform)(const Layer&, T*, int)) {
  const Lines lines(layer.input().shape, layer.options.axis);
  const Results results(layer);
  T* const values = static_cast<T*>(scratch);
  for (int line = 0; line < lines.count(); ++line) {
    x.load(lines.first(line), lines.extent, values, lines.inner);
    transform(layer, values, lines.extent);
    if constexpr (kSame<T, float>) {
      if (layer.context) {
        results.write_steps(lines.first(line), lines.extent, values, lines.inner);
        continue;
      }
    }
    results.write(lines.first(line), lines.extent, values, lines.inner);
  }
}

template <class T>
T peak_of(const T* x, int count) {
  T peak = x[0];
  for (int i = 1; i < count; ++i) peak = larger(peak, x[i]);
  return peak;
}

template <class T>
void softmax(const Layer& layer, T* x, int count) {
  const T beta = layer.options.beta;
  if (beta != 1) for_each(count, [=](int i) { x[i] *= beta; });
  const T peak = peak_of(x, count);
  T* const powers = x + count;
  for_each(count, [=](int i) { powers[i] = x[i] -= peak; });
  exponentiate(powers, count);
  // The peak's own 1 stays out of the sum, where it would round a near certainty to log(1).
  double others = 0;
  int ties = -1;
  for (int i = 0; i < count; ++i) x[i] == 0 ? ++ties : others += powers[i];
  if (layer.op() == Op::LOG_SOFTMAX) {
    for_each(count, [x, total = T(scalar::log1p(others + ties))](int i) { x[i] -= total; });
  } else {
    for_each(count, [=, total = T(others + ties + 1)](int i) { x[i] = powers[i] / total; });
  }
}

// On 8 bits the exponentials are a table of integers, as in nnc/passes/quantized/tables.py.
bool infer_softmax(Layer& layer, Heap& heap, Error& error) {
  if (!infer_lines(layer, heap, error)) return false;
  const Tensor& x = layer.input();
  const double beta = layer.options.beta;
  if (!is_byte(x.type) || !is_byte(layer.output().type) || !(beta >= 0 && beta <= __FLT_MAX__)) return true;
  if (x.shape[layer.options.axis] > kLongestSoftmaxLine) return true;  // The table's rounding errors would add up.
  int bits = kMostSoftmaxBits;
  while (bits >= kFewestSoftmaxBits && x.shape[layer.options.axis] > 1 << (kFixedPointBits - bits)) --bits;
  if (bits < kFewestSoftmaxBits) bits = kMostSoftmaxBits;
  const Span<float> powers = heap.array<float>(256, error);
  for (size_t k = 0; k < powers.size; ++k) {
    powers[k] = float(scalar::round(scalar::exp(-x.quantization.scale() * beta * double(k)) * (1 << bits)));
  }
  return (layer.context = powers.data);
}

// From stored bytes to steps of the result.
void softmax_by_table(const Layer& layer, float* x, int count) {
  const float peak = peak_of(x, count), *const powers = static_cast<float*>(layer.context);
  double total = 0;
  for (int i = 0; i < count; ++i) total += x[i] = powers[int(peak - x[i])];
  for_each(count, [x, factor = 1 / layer.output().quantization.scale() / float(total)](int i) { x[i] *= factor; });
}

bool run_softmax(const Layer& layer, void* scratch, Error&) {
  const Tensor& x = layer.input();
  if (x.type == Type::kFloat64) {
    by_line(layer, Numbers(x), scratch, softmax<double>);
  } else {
    by_line(layer, layer.context ? Numbers::stored(x) : Numbers(x), scratch,
            layer.context ? softmax_by_table : softmax<float>);
  }
  return true;
}

double sum_of_squares(const double* x, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += x[i] * x[i];
  return sum;
}

void l2_normalize(const Layer&, double* x, int count) {
  constexpr double kSmallestNorm = 1e-6;
  const double norm = larger(scalar::sqrt(sum_of_squares(x, count)), kSmallestNorm);
  for (int i = 0; i < count; ++i) x[i] /= norm;
}

void normalize_locally(const Layer& layer, double* x, int count) {
  const Options& o = layer.options;
  const double* const given = static_cast<double*>(memcpy(x + count, x, count * sizeof(double)));
  for (int i = 0; i < count; ++i) {
    const int before = smaller(o.radius, i), after = smaller(o.radius, count - 1 - i);
    x[i] *= scalar::pow(o.bias + o.alpha * sum_of_squares(given + i - before, before + 1 + after), -double(o.beta));
  }
}

template <void (*kTransform)(const Layer&, double*, int)>
bool run_lines(const Layer& layer, void* scratch, Error&) {
  by_line(layer, Numbers(layer.input()), scratch, kTransform);
  return true;
}

bool infer_instance_norm(Layer& layer, Heap&, Error& error) {
  const Tensor& x = layer.input();
  for (const Tensor* each : layer.inputs) {
    if (!require_kind(*each, kReals, error)) return false;
    if (each != &x && each->elements() != 1 && each->elements() != x.shape.last()) {
      return error.invalid("'%s' must have one element, or one for each channel", each->name);
    }
  }
  if (!require_rank(x, 4, error)) return false;
  layer.output().shape = x.shape, layer.scratch_bytes = sizeof(double) * uint64_t(x.shape.product(1, 3));
  return require_kind(layer.output(), kReals, error) && require_clamp(layer, error);
}

bool run_instance_norm(const Layer& layer, void* scratch, Error&) {
  const Shape& shape = layer.input().shape;
  const Lines lines({3, {shape[0], shape[1] * shape[2], shape[3]}}, 1);
  double* const x = static_cast<double*>(scratch);
  for (int line = 0; line < lines.count(); ++line) {
    const auto own = [&](int k) { return Numbers(layer.input(k)).at<double>(line % layer.input(k).elements()); };
    Numbers(layer.input()).load(lines.first(line), lines.extent, x, lines.inner);
    double sum = 0;
    for (int i = 0; i < lines.extent; ++i) sum += x[i];
    for (int i = 0; i < lines.extent; ++i) x[i] -= sum / lines.extent;
    const double variance = sum_of_squares(x, lines.extent) / lines.extent;
    const double gain = own(1) / scalar::sqrt(variance + layer.options.epsilon), shift = own(2);
    for (int i = 0; i < lines.extent; ++i) x[i] = x[i] * gain + shift;
    Results(layer).write(lines.first(line), lines.extent, x, lines.inner);
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::INSTANCE_NORM, 3, 3, 1, infer_instance_norm, run_instance_norm},
    {Op::L2_NORMALIZATION, 1, 1, 1, infer_lines, run_lines<l2_normalize>},
    {Op::LOCAL_RESPONSE_NORMALIZATION, 1, 1, 1, infer_lines, run_lines<normalize_locally>},
    {Op::LOG_SOFTMAX, 1, 1, 1, infer_lines, run_softmax},
    {Op::SOFTMAX, 1, 1, 1, infer_softmax, run_softmax},
};

}  // namespace

const Family kNormalization = kOperators;

}  // namespace nnc::rt
