// All that the device does in a run: the commands of its one queue, in their order, and its arena.
#pragma once

#include "gpu/code.h"
#include "gpu/timeline.h"
#include "plan/arena.h"
#include "plan/program.h"

namespace nnc::rt::gpu {

// Visits the tensors that a layer reads and that are not constant, until `visit` returns false.
template <class Visit>
bool each_operand(const Layer& layer, Visit visit) {
  for (Tensor* input : layer.inputs) {
    if (input && !input->is_constant() && !visit(*input)) return false;
  }
  return !layer.residual || layer.residual->is_constant() || visit(*layer.residual);
}

struct Command {
  enum Kind { kUpload, kLaunch, kDownload } kind = kLaunch;
  int layer = 0;           // For which it is queued.
  Tensor* host = nullptr;  // Of a transfer.
  size_t where = 0;        // A transfer's offset in the device's arena, or a launch's number.
};

// A tensor has at most one twin on the device. So it crosses at most once, and never there and back.
class Work {
 public:
  explicit Work(Error& error) : code(error), error_(error) {}

  // The schedule is of the program's layers. `commands` will lie in `heap`.
  bool write(const Program& program, const Schedule& schedule, Heap& heap);
  uint64_t offset_of(const Tensor& tensor) const { return twins_[tensor.index]->offset; }

  Code code;
  List<Command> commands;
  uint64_t arena_bytes = 0;

 private:
  bool add_layer(const Layer& layer, int number, bool is_needed_on_host, Heap& heap);
  void keep_alive(const Tensor& tensor);

  Error& error_;
  Heap heap_;
  Span<Lifetime> lifetimes_;  // In commands.
  Span<Lifetime*> twins_;     // For each tensor that has one. A view shares its source's.
};

}  // namespace nnc::rt::gpu
