#include "plan/arena.h"

#include <stdlib.h>

namespace nnc::rt {
namespace {

int largest_first(const void* left, const void* right) {
  const Lifetime *a = *static_cast<Lifetime* const*>(left), *b = *static_cast<Lifetime* const*>(right);
  return a->bytes != b->bytes ? (a->bytes > b->bytes ? -1 : 1) : (a > b) - (a < b);
}

uint64_t end_of(const Lifetime& placed) {
  return placed.offset + (placed.bytes + Heap::kAlignment - 1) / Heap::kAlignment * Heap::kAlignment;
}

}  // namespace

// First fit, from the largest down. Those that have their place are kept in the order of their offsets.
bool plan_arena(Span<Lifetime> lifetimes, uint64_t& size, Error& error) {
  Heap heap;
  List<Lifetime*> order;
  for (Lifetime& each : lifetimes) {
    if (each.first >= 0 && !order.add(&each, heap, error)) return false;
  }
  if (!order.empty()) qsort(order.data, order.size, sizeof(Lifetime*), largest_first);
  size = 0;
  for (size_t placed = 0; placed < order.size; ++placed) {
    Lifetime& next = *order[placed];
    next.offset = 0;
    for (size_t k = 0; k < placed && order[k]->offset < next.offset + next.bytes; ++k) {
      if (order[k]->first <= next.last && next.first <= order[k]->last) {
        next.offset = larger(next.offset, end_of(*order[k]));
      }
    }
    size = larger(size, end_of(next));
    size_t position = placed;
    for (; position > 0 && order[position - 1]->offset > next.offset; --position) order[position] = order[position - 1];
    order[position] = &next;
  }
  return true;
}

}  // namespace nnc::rt
