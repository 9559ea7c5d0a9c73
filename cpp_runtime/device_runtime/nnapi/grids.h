// The scales and zero points that NNAPI prescribes. The core relies on some, and Android overrules a model on others,
// so a model that breaks the rules has no one right result.
#pragma once

#include "nnapi/signature.h"

namespace nnc::rt::nnapi {

bool check_grids(const Operation& operation, Span<const Operand> operands, Error& error);

}  // namespace nnc::rt::nnapi
