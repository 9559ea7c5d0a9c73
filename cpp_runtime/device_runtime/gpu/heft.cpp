// HEFT's list scheduling, and then a local search around it. nnc/scheduling/heft.py has the reasons.
#include <stdlib.h>

#include "gpu/timeline.h"
#include "target.h"

namespace nnc::rt::gpu {
namespace {

// The job with the longest way to the end first.
bool order_by_rank(const Timeline& timeline, Span<int> order, Heap& heap, Error& error) {
  struct Ranked {
    double rank;
    int job;
  };
  const Span<Ranked> ranks = heap.array<Ranked>(order.size, error);
  if (!ranks.data) return false;
  for (int number = int(order.size); number--;) {
    const Job& job = timeline.jobs[number];
    double way = 0;
    for (const int tensor : job.writes) {
      for (const int reader : timeline.readers[tensor]) {
        way = larger(way, timeline.crossings[tensor] / 2 + ranks[reader].rank);
      }
    }
    const double both = job.cpu + job.gpu;
    ranks[number] = {(both < kNever ? both / 2 : smaller(job.cpu, job.gpu)) + way, number};
  }
  qsort(ranks.data, ranks.size, sizeof(Ranked), [](const void* first, const void* second) {
    const Ranked &a = *static_cast<const Ranked*>(first), &b = *static_cast<const Ranked*>(second);
    return a.rank == b.rank ? a.job - b.job : a.rank > b.rank ? -1 : 1;
  });
  for (size_t k = 0; k < order.size; ++k) order[k] = ranks[k].job;
  return true;
}

bool place_at_earliest_finish(const Timeline& timeline, Schedule& schedule, Heap& heap, Error& error) {
  struct Ready {
    double at[2] = {0, kNever};  // On the CPU and on the GPU.
  };
  const Span<Ready> ready = heap.array<Ready>(timeline.crossings.size, error);
  if (!ready.data) return false;
  const auto arrival = [&](int tensor, bool gpu) {
    const double* const at = ready[tensor].at;
    return at[gpu] < kNever ? at[gpu] : at[!gpu] + timeline.crossings[tensor];
  };
  double free_at[2] = {};
  for (const int number : schedule.order) {
    const Job& job = timeline.jobs[number];
    const auto end = [&](bool gpu) {
      double start = free_at[gpu];
      for (const int tensor : job.reads) start = larger(start, arrival(tensor, gpu));
      return start + job.time(gpu);
    };
    const bool gpu = schedule.on_gpu[number] = end(true) < end(false);
    free_at[gpu] = end(gpu);
    for (const int tensor : job.reads) ready[tensor].at[gpu] = arrival(tensor, gpu);
    for (const int tensor : job.writes) ready[tensor].at[gpu] = free_at[gpu], ready[tensor].at[!gpu] = kNever;
  }
  return true;
}

// Lets stretches of the order change sides for as long as that gains time. Returns the time.
double improve(Timeline& timeline, Schedule& schedule) {
  const int count = int(schedule.order.size);
  const auto flip = [&](int position) {
    const Job& job = timeline.jobs[schedule.order[position]];
    schedule.on_gpu[schedule.order[position]] ^= job.cpu + job.gpu < kNever;
  };
  double least = timeline.simulate(schedule);
  int budget = kMostSimulatedJobs;
  for (int first = 0, fruitless = 0; fruitless++ < count && budget > 0; first = (first + 1) % count) {
    int end = first;
    for (; fruitless && end < smaller(first + kLongestMove, count); budget -= count) {
      flip(end++);
      if (const double time = timeline.simulate(schedule); time < least) least = time, fruitless = 0;
    }
    while (fruitless && end > first) flip(--end);
  }
  return least;
}

}  // namespace

bool find_schedule(Timeline& timeline, Schedule& schedule, Error& error) {
  Heap heap;
  Schedule single, listed;
  if (!single.create(timeline.jobs.size, heap, error) || !listed.create(timeline.jobs.size, heap, error)) return false;
  on_single_device(timeline, false, single), on_single_device(timeline, true, schedule);
  if (timeline.simulate(schedule) < timeline.simulate(single)) single.copy(schedule);

  schedule.copy(single);
  if (!order_by_rank(timeline, schedule.order, heap, error)) return false;
  listed.copy(schedule);
  if (!place_at_earliest_finish(timeline, listed, heap, error)) return false;
  if (improve(timeline, listed) <= improve(timeline, schedule)) schedule.copy(listed);
  if (!(timeline.simulate(schedule) < kScheduleMargin * timeline.simulate(single))) schedule.copy(single);
  return true;
}

}  // namespace nnc::rt::gpu
