#include "cpu/kernels/convs.h"

namespace nnc::rt {

const Span<const TiledKernel> kFloatConvs = FloatConvs<With<AddAndClamp>>::kChosen;

}  // namespace nnc::rt
