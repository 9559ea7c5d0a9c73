// What a plan runs: a flat list of steps over tensors that have their places.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

// The threads of a plan, each with its own scratch.
class Workers {
 public:
  static constexpr int kMostThreads = 64;
  using Work = void (*)(const void* context, void* scratch, int begin, int end);

  Workers() = default;
  Workers(const Workers&) = delete;
  ~Workers();
  bool start(int threads, uint64_t scratch_bytes, Error& error);

  // Bracket a run.
  void wake();
  void rest();

  // Returns when all items are done. Each thread's share is cut into `chunks` ranges; with 0 the caller works alone.
  void share(Work work, const void* context, int items, int chunks);
  void* scratch(int thread = 0) const { return scratch_ + thread * scratch_bytes_; }

 private:
  Heap heap_;
  void* state_ = nullptr;
  char* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
};

// Steps live in the plan's heap.
struct Step {
  // The tensors whose host memory it needs; some may be null. Their lifetimes in the arena follow from these alone.
  Span<Tensor*> reads, writes;
  uint64_t scratch_bytes = 0;    // For each thread.
  const Layer* layer = nullptr;  // For messages.

  virtual bool run(Workers& workers, Error& error) = 0;
};

}  // namespace nnc::rt
