// Between the API's descriptions of tensors and the runtime's.
#pragma once

#include "base/error.h"
#include "graph/tensor.h"
#include "nnfw.h"

namespace nnc::rt {

bool describe(const TensorInfo& tensor, nnfw_tensorinfo& info, Error& error);

// Whether the API's type is one for these elements.
bool stands_for(int given, Type type);

// Its number in nnc_custom.h and in a compiled artifact's header, or 0.
int artifact_type(Type type);

}  // namespace nnc::rt
