#include "operators/numbers.h"

#include "operators/walk.h"
#include "simd/scalar_math.h"

namespace nnc::rt {
namespace {

// Calls `body` with a zero of the type.
template <class Body>
NNC_INLINE void with_elements(Type type, Body body) {
  // clang-format off
  switch (type) {
    case Type::kFloat32: return body(float());
    case Type::kFloat16: return body(Half());
    case Type::kFloat64: return body(double());
    case Type::kInt8: return body(int8_t());
    case Type::kUint8: return body(uint8_t());
    case Type::kInt16: return body(int16_t());
    case Type::kUint16: return body(uint16_t());
    case Type::kInt32: return body(int32_t());
    case Type::kUint32: return body(uint32_t());
    case Type::kInt64: return body(int64_t());
    case Type::kUint64: return body(uint64_t());
    case Type::kBool: return body(bool());
    case Type::kResource: return;
  }
  // clang-format on
}

template <class T>
void store(const Numbers& numbers, int first, int count, const T* from, int step) {
  with_elements(numbers.type, [&](auto zero) {
    auto* const to = static_cast<decltype(zero)*>(numbers.data) + first;
    for (int i = 0; i < count; ++i) to[i * step] = cast<decltype(zero)>(from[i]);
  });
}

template <class T>
void clamp(const T* from, T* to, int count, Bounds bounds) {
  const T low = cast<T>(bounds.low), high = cast<T>(bounds.high);
  for_each(count, [=](int i) { to[i] = smaller(larger(from[i], low), high); });
}

template <class T>
void convert_as(const Results& results, int first, int count, const Numbers& from, int since) {
  T room[kChunk];
  for (int done = 0, n; (n = smaller(count - done, kChunk)) > 0; done += n) {
    T* const place = results.place(first + done, room);
    if (from.is_quantized) {
      from.centred().load(since + done, n, place);
      results.write_times(first + done, n, place, from.scale);
    } else {
      results.write(first + done, n, from.read(since + done, n, place));
    }
  }
}

}  // namespace

Numbers::Numbers(const Tensor& x) : data(x.data()), type(x.type), is_quantized(has_scale(x)) {
  if (is_quantized) scale = x.quantization.scale(), zero_point = x.quantization.zero_point();
}

Numbers Numbers::on_grid(float step, int32_t zero) const {
  Numbers numbers = *this;
  numbers.is_quantized = true, numbers.scale = step, numbers.zero_point = zero;
  return numbers;
}

template <class T>
void Numbers::load(int first, int count, T* to, int step) const {
  const T unit = cast<T>(scale);
  if constexpr (kIsFloat<T>) {
    if (step == 1 && is_byte(type)) {
      const uint8_t *const from = static_cast<uint8_t*>(data) + first, flip = type == Type::kInt8 ? 128 : 0;
      const int zero = zero_point + flip;
      return for_each<16>(count, [=](int i) { to[i] = T((from[i] ^ flip) - zero) * unit; });
    }
    if (step == 1 && type == Type::kFloat32) {
      const float* const from = static_cast<float*>(data) + first;
      return for_each(count, [=](int i) { to[i] = from[i]; });
    }
    if (kSame<T, float> && step == 1 && type == Type::kFloat16) {
      const uint16_t* const from = static_cast<uint16_t*>(data) + first;
      return for_each<8>(count, [=](int i) { to[i] = from_half({from[i]}); });
    }
  }
  with_elements(type, [&](auto zero) {
    const auto* const from = static_cast<decltype(zero)*>(data) + first;
    for (int i = 0; i < count; ++i) {
      if constexpr (kSame<decltype(zero), bool>) {
        to[i] = reinterpret_cast<const uint8_t*>(from)[i * step] != 0;
      } else {
        to[i] = cast<T>(from[i * step]);
      }
    }
  });
  if constexpr (kIsFloat<T>) {
    for (int i = 0; i < count && is_quantized; ++i) to[i] = (to[i] - T(zero_point)) * unit;
  }
}

template <class T>
const T* read_all(const Tensor& x, T* room, bool centred) {
  const Numbers numbers(x);
  const Quantization& grid = x.quantization;
  if (!numbers.is_quantized || grid.scales.size == 1) {
    return (centred ? numbers.centred() : numbers).read(0, x.elements(), room);
  }
  Numbers::stored(x).load(0, x.elements(), room);
  if constexpr (kIsFloat<T>) {
    const int channels = x.shape[grid.axis], inner = x.shape.product(grid.axis + 1, x.shape.rank);
    for (T *run = room, *const end = room + x.elements(); run < end;) {
      for (int c = 0; c < channels; ++c, run += inner) {
        const T zero = T(grid.zero_point(c)), scale = centred ? 1 : grid.scale(c);
        for (int i = 0; i < inner; ++i) run[i] = (run[i] - zero) * scale;
      }
    }
  }
  return room;
}

template <class T>
T extreme(const TensorInfo& x, bool greatest) {
  const float infinity = greatest ? __builtin_inff() : -__builtin_inff();
  if (kIsFloat<T> || x.type == Type::kBool) return kIsFloat<T> ? cast<T>(infinity) : T(greatest);
  uint64_t element = 0;
  const Numbers saturated(&element, x.type);
  store(saturated, 0, 1, &infinity, 1);
  return saturated.at<T>(0);
}

void fill_with_zeros(const Tensor& y) {
  const int64_t zero_point = Numbers(y).zero_point;
  uint64_t element = 0;
  store({&element, y.type}, 0, 1, &zero_point, 1);
  fill(y.data(), &element, size_of(y.type), y.elements());
}

Bounds bounds_of(Activation activation) {
  if (activation == Activation::kRelu) return {0, __builtin_inff()};
  if (activation == Activation::kRelu1) return {-1, 1};
  return activation == Activation::kRelu6 ? Bounds{0, 6} : Bounds{};
}

ByteRounding Results::byte_rounding() const {
  const float lowest = float((to_.type == Type::kInt8 ? -128 : 0) - to_.zero_point);
  return {larger(lowest, bounds_.low / to_.scale), smaller(lowest + 255, bounds_.high / to_.scale), to_.zero_point};
}

void Results::write_steps(int first, int count, const float* steps, int step) const {
  if (step == 1 && is_byte(to_.type)) {
    uint8_t* const to = static_cast<uint8_t*>(to_.data) + first;
    const ByteRounding round = byte_rounding();
    return for_each<16>(count, [=](int i) { to[i] = round(steps[i] == steps[i] ? steps[i] : 0); });
  }
  const float low = bounds_.low / to_.scale, high = bounds_.high / to_.scale;
  for (int i = 0; i < count; ++i) {
    const double stored = scalar::stored(smaller(larger(steps[i], low), high), double(to_.zero_point));
    store(to_, first + i * step, 1, &stored, 1);
  }
}

template <class T>
void Results::write(int first, int count, const T* values, int step) const {
  const bool is_bounded = bounds_.low > Bounds().low, is_direct = step == 1 && to_.holds<T>();
  if (is_direct) {
    T* const to = static_cast<T*>(to_.data) + first;
    if (is_bounded || values != to) clamp(values, to, count, bounds_);
    return;
  }
  for (int done = 0, n; (n = smaller(count - done, kChunk)) > 0; done += n) {
    const T* from = values + done;
    if (kIsFloat<T> && to_.is_quantized) {
      float steps[kChunk], *const to = steps;
      for_each(n, [=, scale = to_.scale](int i) { to[i] = float(from[i]) / scale; });
      write_steps(first + done * step, n, steps, step);
      continue;
    }
    T room[kChunk];
    if (is_bounded && !kIsFloat<T>) {  // A narrow integer wraps before it is clamped.
      store(to_, first + done * step, n, from, step);
      to_.load(first + done * step, n, room, step), from = room;
    }
    if (is_bounded) clamp(from, room, n, bounds_), from = room;
    store(to_, first + done * step, n, from, step);
  }
}

template <class T>
void Results::write_times(int first, int count, T* values, double factor) const {
  if constexpr (kIsFloat<T>) {
    if (to_.is_quantized) {
      const float multiplier = float(factor / to_.scale);
      for (int done = 0, n; (n = smaller(count - done, kChunk)) > 0; done += n) {
        float steps[kChunk], *const to = steps;
        for_each(n, [=, from = values + done](int i) { to[i] = float(from[i]) * multiplier; });
        write_steps(first + done, n, steps);
      }
      return;
    }
    if (factor != 1) for_each(count, [=](int i) { values[i] *= T(factor); });
  }
  write(first, count, values);
}

void Results::convert(int first, int count, const Numbers& from, int since) const {
  if (from.type == Type::kFloat64) return convert_as<double>(*this, first, count, from, since);
  if (from.is_quantized || is_float(from.type)) return convert_as<float>(*this, first, count, from, since);
  if (from.type == Type::kUint64) return convert_as<uint64_t>(*this, first, count, from, since);
  convert_as<int64_t>(*this, first, count, from, since);
}

#define NNC_INSTANTIATE(T)                                     \
  template void Numbers::load(int, int, T*, int) const;        \
  template const T* read_all(const Tensor&, T*, bool);         \
  template T extreme(const TensorInfo&, bool);                 \
  template void Results::write(int, int, const T*, int) const; \
  template void Results::write_times(int, int, T*, double) const;
NNC_INSTANTIATE(float)
NNC_INSTANTIATE(double)
NNC_INSTANTIATE(int64_t)
NNC_INSTANTIATE(uint64_t)

}  // namespace nnc::rt
