#include "operators/window.h"

#include "operators/checks.h"

namespace nnc::rt {
namespace {

constexpr int64_t kLongestSide = 1 << 30;

struct Side {
  int filter, stride, dilation;
  int32_t &before, &after;
};

bool slide(Side side, Padding padding, int64_t extent, Extents& result, Error& error) {
  if (side.filter < 1 || side.stride < 1 || side.dilation < 1) {
    return error.invalid("its filter's size, its strides and its dilations must be positive");
  }
  const int64_t span = int64_t(side.filter - 1) * side.dilation + 1;
  int64_t before = padding == Padding::kExplicit ? side.before : 0,
          after = padding == Padding::kExplicit ? side.after : 0;
  if (padding == Padding::kSame) {
    const int64_t total = larger<int64_t>((extent - 1) / side.stride * side.stride + span - extent, 0);
    before = total / 2, after = total - before;
  }
  const int64_t padded = before + extent + after;
  if (before < 0 || after < 0) return error.invalid("its padding must not be negative");
  if (padded >= kLongestSide) return error.unsupported("its padded image is too large");
  if (padded < span)
    return error.invalid("its window of %lld does not fit in %lld", (long long)span, (long long)padded);
  side.before = int32_t(before), side.after = int32_t(after);
  result.add(padding == Padding::kSame && extent == 0 ? 0 : (padded - span) / side.stride + 1);
  return true;
}

}  // namespace

bool slide_window(Options& o, const Shape& image, int channels, Shape& result, Error& error) {
  Extents extents;
  extents.add(image[0]);
  if (!slide({o.filter_h, o.stride_h, o.dilation_h, o.pad_top, o.pad_bottom}, o.padding, image[1], extents, error) ||
      !slide({o.filter_w, o.stride_w, o.dilation_w, o.pad_left, o.pad_right}, o.padding, image[2], extents, error)) {
    return false;
  }
  o.padding = Padding::kExplicit;
  return extents.add(channels).assign(result, error);
}

}  // namespace nnc::rt
