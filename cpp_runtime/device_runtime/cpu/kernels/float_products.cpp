// Dense layers and 1x1 convolutions. They are often so shallow that finding a tile's taps would take as long as its
// products.
#include "cpu/kernels/convs.h"

namespace nnc::rt {
namespace {

struct OneRow : With<AddAndClamp> {
  static constexpr int batch = 1, in_h = 1, out_h = 1, block_rows = 1, groups = 1, pad_top = 0, pad_left = 0;
  static constexpr int kernel_h = 1, kernel_w = 1, stride_h = 1, stride_w = 1, dilation_h = 1, dilation_w = 1;
  static constexpr bool staged = false;
  using With::With;
};

}  // namespace

const Span<const TiledKernel> kFloatProducts = FloatConvs<OneRow>::kChosen;

}  // namespace nnc::rt
