// From lifetimes to offsets.
#pragma once

#include "base/heap.h"

namespace nnc::rt {

struct Lifetime {
  int first = -1, last = -1;  // Steps, inclusive. It takes no room if `first` is negative.
  uint64_t bytes = 0;
  uint64_t offset = 0;  // The result, a multiple of Heap::kAlignment.
};

bool plan_arena(Span<Lifetime> lifetimes, uint64_t& size, Error& error);

}  // namespace nnc::rt
