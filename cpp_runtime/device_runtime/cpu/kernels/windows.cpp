// Depthwise convolution and pooling.
#include "cpu/kernels/instances.h"
#include "kernels/depthwise.h"
#include "kernels/pool.h"

namespace nnc {
namespace {

// With a known row of taps, a tile loads each input once.
template <class Formula, int Stride>
struct ThreeTaps : With<Formula> {
  static constexpr int kernel_w = 3, stride_w = Stride, dilation_w = 1;
  using With<Formula>::With;
};

struct UncountedPadding : With<Clamp> {
  static constexpr int counted_h[2] = {}, counted_w[2] = {};
  using With::With;
};

bool has_three_taps(const rt::Geometry& g, int stride, int pixels) {
  return g.kernel_w == 3 && g.stride_w == stride && g.dilation_w == 1 && g.out_w >= pixels;
}

constexpr int kFewPixels = 4;
constexpr int kFloatPixels = 7;  // Enough sums to hide a multiply-add's latency, and few enough for 16 registers.

rt::Kernel float_depthwise(const rt::Geometry& g) {
  if (is_long_sum(g.kernel_h * g.kernel_w))
    return kErased<Depthwise<With<Clamp>, kFewPixels, 1, Clamp, LongFloatSlice>>;
  if (has_three_taps(g, 1, kFloatPixels))
    return kErased<Depthwise<ThreeTaps<Clamp, 1>, kFloatPixels, kFloatPixels, Clamp>>;
  if (has_three_taps(g, 2, kFloatPixels))
    return kErased<Depthwise<ThreeTaps<Clamp, 2>, kFloatPixels, kFloatPixels, Clamp>>;
  return kErased<Depthwise<With<Clamp>, kFewPixels, 1, Clamp>>;
}

template <class Byte>
rt::Kernel integer_depthwise(const rt::Geometry& g) {
  using Slice = IntegerSlice<NNC_PAIR_PRODUCT, Byte>;
  if (has_three_taps(g, 1, kFewPixels)) {
    return kErased<Depthwise<ThreeTaps<RequantizeAndClamp, 1>, kFewPixels, kFewPixels, Requantizing<Byte>, Slice>>;
  }
  return kErased<Depthwise<With<RequantizeAndClamp>, 1, 1, Requantizing<Byte>, Slice>>;
}

template <class Byte>
constexpr rt::Kernel kIntegerMaxPool = kErased<Pool<With<IntegerClamp>, false, Typed<IntegerClamp, Byte, Byte>, Byte>>;

}  // namespace

rt::Kernel rt::depthwise_kernel(Element element, const Geometry& g) {
  if (element == Element::kFloat) return float_depthwise(g);
  return element == Element::kInt8 ? integer_depthwise<int8_t>(g) : integer_depthwise<uint8_t>(g);
}

rt::Kernel rt::max_pool_kernel(Element element) {
  if (element == Element::kFloat) return kErased<Pool<With<Clamp>, false, Clamp>>;
  return element == Element::kInt8 ? kIntegerMaxPool<int8_t> : kIntegerMaxPool<uint8_t>;
}

rt::Kernel rt::average_pool_kernel() { return kErased<Pool<UncountedPadding, true, Clamp>>; }

}  // namespace nnc
