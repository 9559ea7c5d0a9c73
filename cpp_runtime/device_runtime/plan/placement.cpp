// Where a program's tensors lie: in the caller's buffers where they can, and otherwise in one arena.
#include "plan/arena.h"
#include "plan/program.h"
#include "platform/platform.h"

namespace nnc::rt {
namespace {

struct CopyToPort : Step {
  Tensor* source;
  const Tensor& port;

  CopyToPort(Tensor* from, const Tensor& to) : source(from), port(to) { reads = {&source, 1}; }
  bool run(Workers&, Error&) override { return copy_bytes(port.memory, source->data(), source->bytes()), true; }
};

// Layers stride through the arena, and huge pages spare them most TLB misses.
char* allocate_arena(uint64_t size, Heap& heap, Error& error) {
  constexpr size_t kHugePage = Mapping::kHugePage;
  char* const start = static_cast<char*>(heap.bytes(size, error, size >= kHugePage ? kHugePage : Heap::kAlignment));
#ifdef MADV_HUGEPAGE
  if (start && size >= kHugePage) madvise(start, size_t(size - size % kHugePage), MADV_HUGEPAGE);
#endif
  return start;
}

Tensor& root(Tensor& tensor) { return tensor.base ? root(*tensor.base) : tensor; }

}  // namespace

bool place_tensors(Program& program, Error& error) {
  Heap &heap = program.shared.heap, temporary;
  const Span<bool> has_place = temporary.array<bool>(program.tensors.size, error);
  const Span<Lifetime> lifetimes = temporary.array<Lifetime>(program.tensors.size, error);
  const Span<Tensor*> in_ports = temporary.array<Tensor*>(program.outputs.size, error);
  program.ports = heap.array<Tensor>(program.outputs.size, error);
  if (!has_place.data || !lifetimes.data || !in_ports.data || !program.ports.data) return false;
  for (const Tensor& tensor : program.tensors) has_place[tensor.index] = tensor.storage != Storage::kComputed;
  for (const Tensor* input : program.inputs) has_place[input->index] = true;

  for (size_t k = 0; k < program.outputs.size; ++k) {
    Tensor& whole = root(*program.outputs[k]);
    if (!has_place[whole.index] && whole.bytes() == program.outputs[k]->bytes()) {
      has_place[whole.index] = true, in_ports[k] = &whole;
      continue;
    }
    Step* const copy = heap.make<CopyToPort>(error, program.outputs[k], program.ports[k]);
    if (!copy || !program.steps.add(copy, heap, error)) return false;
  }

  for (int position = 0; position < int(program.steps.size); ++position) {
    const Step& step = *program.steps[position];
    program.shared.scratch_bytes = larger(program.shared.scratch_bytes, step.scratch_bytes);
    const Span<Tensor*> lists[] = {step.reads, step.writes};
    for (const Span<Tensor*>& list : lists) {
      for (Tensor* tensor : list) {
        if (!tensor || has_place[root(*tensor).index]) continue;
        Lifetime& life = lifetimes[root(*tensor).index];
        life = {life.first < 0 ? position : life.first, position, root(*tensor).bytes()};
      }
    }
  }
  if (!plan_arena(lifetimes, program.arena_bytes, error)) return false;
  char* const arena = allocate_arena(program.arena_bytes, heap, error);
  if (!arena) return false;
  for (Tensor& tensor : program.tensors) {
    if (lifetimes[tensor.index].first >= 0) tensor.memory = arena + lifetimes[tensor.index].offset;
  }
  for (size_t k = 0; k < in_ports.size; ++k) {
    if (in_ports[k]) in_ports[k]->base = &program.ports[k];
  }
  return true;
}

}  // namespace nnc::rt
