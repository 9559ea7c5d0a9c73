// Where a resize reads. The OpenCL kernel takes the same tables.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

// What one row or column of the result reads. The nearest neighbour is `low` alone.
struct Taps {
  int low, high;
  float low_weight, high_weight;
};

// For each index of the output's `axis`.
void find_taps(const Layer& layer, int axis, Taps* taps);

}  // namespace nnc::rt
