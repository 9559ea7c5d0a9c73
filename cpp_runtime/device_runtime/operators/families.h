// Each family's table, defined in the file of its name.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

using Family = Span<const Operator>;

extern const Family kConversion, kConvolution, kElementwise, kIndexing, kJoining, kMatMul, kMoves, kNormalization,
    kPadding, kPooling, kRanking, kReduction, kResize, kShaping, kSlicing, kLstm, kQuantizedLstm, kRnn, kLookup,
    kRegions, kDetection;

extern const Operator kDetectionPostProcess, kMediaPipeTransposedConv;

// The custom operators of well-known models, which need no registered kernel. Null for any other.
const Operator* find_stock_custom(const char* code);

}  // namespace nnc::rt
