#include "gpu/timeline.h"

namespace nnc::rt::gpu {

bool Schedule::create(size_t jobs, Heap& heap, Error& error) {
  order = heap.array<int>(jobs, error), on_gpu = heap.array<bool>(jobs, error);
  for (size_t k = 0; k < order.size; ++k) order[k] = int(k);
  return order.data && on_gpu.data;
}

void Schedule::copy(const Schedule& other) {
  memcpy(order.data, other.order.data, order.size * sizeof(int));
  memcpy(on_gpu.data, other.on_gpu.data, on_gpu.size * sizeof(bool));
}

bool Timeline::link(Heap& heap, Error& error) {
  readers = heap.array<List<int>>(crossings.size, error), tensors_ = heap.array<Residency>(crossings.size, error);
  if (!readers.data || !tensors_.data) return false;
  for (int number = 0; number < int(jobs.size); ++number) {
    for (const int tensor : jobs[number].reads) {
      if (!readers[tensor].add(number, heap, error)) return false;
    }
  }
  return true;
}

double Timeline::simulate(const Schedule& schedule) {
  for (Residency& tensor : tensors_) tensor = {};
  double host = 0, queue = 0;
  for (const int number : schedule.order) {
    const Job& job = jobs[number];
    if (!schedule.on_gpu[number]) {
      for (const int tensor : job.reads) host = larger(host, tensors_[tensor].on_host_at);
      host += job.cpu;
      for (const int tensor : job.writes) tensors_[tensor].on_host_at = host;
      continue;
    }
    for (const int tensor : job.reads) {
      if (!tensors_[tensor].on_device) queue = larger(queue, tensors_[tensor].on_host_at) + crossings[tensor];
      tensors_[tensor].on_device = true;
    }
    queue += job.gpu;
    for (const int tensor : job.writes) {
      bool comes_down = false;
      for (const int reader : readers[tensor]) comes_down |= !schedule.on_gpu[reader];
      if (comes_down) tensors_[tensor].on_host_at = queue += crossings[tensor];
      tensors_[tensor].on_device = true;
    }
  }
  return larger(host, queue);
}

void on_single_device(const Timeline& timeline, bool gpu, Schedule& schedule) {
  for (size_t k = 0; k < timeline.jobs.size; ++k) {
    schedule.order[k] = int(k);
    schedule.on_gpu[k] = gpu ? timeline.jobs[k].gpu < kNever : timeline.jobs[k].cpu == kNever;
  }
}

}  // namespace nnc::rt::gpu
