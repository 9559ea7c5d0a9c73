// Custom operators whose kernels the application registers.
#pragma once

#include "graph/operator.h"
#include "nnfw_experimental.h"

namespace nnc::rt {

struct Registration {
  const char* id;
  nnfw_custom_eval eval;

  bool serves(const char* code) const;
};

// `resized` is the model if its inputs' shapes have been changed, and otherwise null.
bool define_registered(const Registration& kernel, const Model* resized, CustomOperator& custom, Heap& heap,
                       Error& error);

}  // namespace nnc::rt
