// Branches, loops and resource variables: the operators that reach beyond their own tensors.
#pragma once

#include "plan/program.h"

namespace nnc::rt {

// Null for any other operator. A layer of one starts with the plan's Shared as its context.
const Operator* find_control_operator(Op op);
Span<const Operator> resource_operators();

// Such a layer's definition has no `run`. This prepares its bodies, and gives the step that runs them.
Step* control_step(Layer& layer, Error& error);

}  // namespace nnc::rt
