// From an operator's table of options in a Circle or TFLite file.
#pragma once

#include "graph/op_codes.h"
#include "graph/options.h"
#include "package/flatbuffer.h"

namespace nnc::rt {

// `type` is the table's number in the schema's union. An option that the runtime would not honour is refused.
bool read_options(Op op, int type, Table table, Options& options, Heap& heap, Error& error);

}  // namespace nnc::rt
