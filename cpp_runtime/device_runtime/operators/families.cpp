#include "operators/families.h"

namespace nnc::rt {

const Operator* find_operator(Op op) {
  static const Family* const kFamilies[] = {
      &kConversion,    &kConvolution, &kElementwise,   &kIndexing, &kJoining,   &kMatMul,  &kMoves,
      &kNormalization, &kPadding,     &kPooling,       &kRanking,  &kReduction, &kResize,  &kShaping,
      &kSlicing,       &kLstm,        &kQuantizedLstm, &kRnn,      &kLookup,    &kRegions, &kDetection};
  for (const Family* family : kFamilies) {
    for (const Operator& each : *family) {
      if (each.op == op) return &each;
    }
  }
  return nullptr;
}

const Operator* find_stock_custom(const char* code) {
  if (strcmp(code, "TFLite_Detection_PostProcess") == 0) return &kDetectionPostProcess;
  return strcmp(code, "Convolution2DTransposeBias") == 0 ? &kMediaPipeTransposedConv : nullptr;
}

}  // namespace nnc::rt
