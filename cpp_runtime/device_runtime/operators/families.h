// Each family's table, defined in the file of its name.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

using Family = Span<const Operator>;

}  // namespace nnc::rt
