// The scheduler's model of a run: the host, and one queue that takes the GPU's kernels and all transfers in order.
// It is that of nnc/scheduling/timeline.py, and the two are tested to give the same times.
#pragma once

#include "base/heap.h"

namespace nnc::rt::gpu {

constexpr double kNever = __builtin_inf();

struct Job {
  double cpu = 0, gpu = kNever;  // Its time there; kNever where it may not run.
  List<int> reads, writes;       // Tensors. One that no job writes is on the host from the start.

  double time(bool on_gpu) const { return on_gpu ? gpu : cpu; }
};

struct Schedule {
  Span<int> order;
  Span<bool> on_gpu;  // For each job.

  // The jobs in their own order, on the CPU.
  bool create(size_t jobs, Heap& heap, Error& error);
  void copy(const Schedule& other);
};

class Timeline {
 public:
  Span<Job> jobs;          // Producers first. The results are what jobs that stay on the CPU read.
  Span<double> crossings;  // For each tensor, the time to move it either way.

  // Works out `readers`, and must come before `simulate`.
  bool link(Heap& heap, Error& error);
  Span<List<int>> readers;  // For each tensor.

  // A tensor crosses at most once: up just before its first reader on the GPU, or down just after it is written.
  double simulate(const Schedule& schedule);

 private:
  struct Residency {
    double on_host_at;
    bool on_device;
  };
  Span<Residency> tensors_;
};

// Everything on one device, but for what may only run on the other.
void on_single_device(const Timeline& timeline, bool gpu, Schedule& schedule);

// Never predicted to be slower than a single device.
bool find_schedule(Timeline& timeline, Schedule& schedule, Error& error);

}  // namespace nnc::rt::gpu
