#include "cpu/kernels/convs.h"

namespace nnc::rt {
namespace {

using All = Convs<With<AddAndClamp>, AddAndClamp, FloatArithmetic, NNC_FLOAT_TILES>;
constexpr TiledKernel kChosen[] = {All::kFlat, All::kTall<1>, All::kTall<2>, All::kTall<least(3, All::kWidest)>,
                                   All::kTall<All::kWidest>};

}  // namespace

const Span<const TiledKernel> kFloatConvs = kChosen;

}  // namespace nnc::rt
