// From a Circle or TFLite file, of schema version 3, to a model.
#pragma once

#include "graph/model.h"
#include "package/bytes.h"

namespace nnc::rt {

bool is_circle(Bytes file);

// The model is verified. It lives in the heap, and its constants stay in the file.
bool read_circle(Bytes file, Model& model, Heap& heap, Error& error);

}  // namespace nnc::rt
