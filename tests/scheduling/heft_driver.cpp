// The runtime's scheduler, for ctypes.
#include "base/error.cpp"
#include "base/heap.cpp"
#include "gpu/heft.cpp"
#include "gpu/timeline.cpp"

using namespace nnc::rt;

// Each job has two times, and two lists of tensors that each end in -1. Returns the predicted time, or -1.
extern "C" double schedule(int jobs, const double* times, const int* lists, int tensors, double* crossings, int* order,
                           bool* on_gpu) {
  Heap heap;
  Error error;
  gpu::Timeline timeline;
  timeline.jobs = heap.array<gpu::Job>(jobs, error), timeline.crossings = {crossings, size_t(tensors)};
  for (gpu::Job& job : timeline.jobs) {
    job.cpu = *times++, job.gpu = *times++;
    while (*lists++ >= 0) job.reads.add(lists[-1], heap, error);
    while (*lists++ >= 0) job.writes.add(lists[-1], heap, error);
  }
  gpu::Schedule found = {{order, size_t(jobs)}, {on_gpu, size_t(jobs)}};
  return timeline.link(heap, error) && gpu::find_schedule(timeline, found, error) ? timeline.simulate(found) : -1;
}
