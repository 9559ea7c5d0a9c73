#include "cpu/kernels/convs.h"
#ifdef NNC_QUAD_PRODUCT
#include NNC_QUAD_HEADER
#endif

namespace nnc::rt {

const Span<const TiledKernel> kInt8Convs = IntegerConvs<NNC_PAIR_PRODUCT, int8_t, NNC_PAIR_TILES>::kChosen;
const Span<const TiledKernel> kUint8Convs = IntegerConvs<NNC_PAIR_PRODUCT, uint8_t, NNC_PAIR_TILES>::kChosen;
#ifdef NNC_QUAD_PRODUCT
const Span<const TiledKernel> kQuadConvs = IntegerConvs<NNC_QUAD_PRODUCT, int8_t, NNC_QUAD_TILES>::kChosen;
#endif

}  // namespace nnc::rt
