#include "cpu/kernels/convs.h"

namespace nnc::rt {

const Span<const TiledKernel> kFloatConvs = FloatConvs<With<AddAndClamp>>::kChosen;
const Span<const TiledKernel> kDeepFloatConvs = DeepFloatConvs::kChosen;

}  // namespace nnc::rt
