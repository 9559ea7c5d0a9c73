// Expanding the sparse weights of a Circle file.
#pragma once

#include "graph/tensor.h"
#include "package/flatbuffer.h"

namespace nnc::rt {

// Replaces the tensor's contents, given its table of sparsity parameters.
bool densify(Table sparsity, TensorInfo& tensor, Heap& heap, Error& error);

}  // namespace nnc::rt
