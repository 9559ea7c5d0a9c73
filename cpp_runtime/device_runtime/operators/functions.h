// What each elementwise operator computes, on arrays. nnc/ops/elementwise.py has their meaning.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

// T is float, double, int64_t or uint64_t. Truths are 0 and 1. `to` may be an operand.
template <class T>
void apply_function(const Layer& layer, const T* const* operands, T* to, int count);

void exponentiate(float* x, int count);
void exponentiate(double* x, int count);

}  // namespace nnc::rt
