// HEFT's list scheduling, and then a seeded search around it: nnc/scheduling/heft.py, which has the reasons.
#include <math.h>
#include <stdlib.h>

#include "gpu/random.h"
#include "gpu/timeline.h"

namespace nnc::rt::gpu {
namespace {

constexpr double kMargin = 0.98;
constexpr int64_t kTrialsPerJob = 200, kMostSimulatedJobs = 4000000;
constexpr int kLongestMove = 8;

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

// Moves a job to a random place after those whose results it reads, and before its readers.
void change_turn(const Timeline& timeline, Span<int> order, int position, Random& random) {
  const int number = order[position];
  const auto is_among = [&](int at, Span<int> jobs) {
    for (const int job : jobs) {
      if (job == order[at]) return true;
    }
    return false;
  };
  int first = position, last = position;
  while (first > 0 && !is_among(first - 1, timeline.before[number])) --first;
  while (last + 1 < int(order.size) && !is_among(last + 1, timeline.after[number])) ++last;
  const int goal = first + random.below(last - first + 1), step = goal < position ? -1 : 1;
  for (; position != goal; position += step) order[position] = order[position + step];
  order[goal] = number;
}

// A path of jobs goes to one device, or a stretch of the order changes sides, or a job changes its turn.
void change(const Timeline& timeline, Schedule& schedule, Random& random) {
  const double kind = random.fraction();
  const int count = int(schedule.order.size), position = random.below(count);
  const int length = 1 + random.below(1 + random.below(kLongestMove));
  int number = schedule.order[position];
  const auto move = [&](int job, bool gpu) {
    if (timeline.jobs[job].time(gpu) < kNever) schedule.on_gpu[job] = gpu;
  };
  if (kind < 0.5) {
    const bool gpu = !schedule.on_gpu[number];
    const Span<List<int>> links = random.below(2) ? timeline.after : timeline.before;
    for (int k = 0; k < length; ++k) {
      move(number, gpu);
      const int link = random.below(larger(int(links[number].size), 1));
      if (!links[number].empty()) number = links[number][link];
    }
  } else if (kind < 0.65) {
    for (int k = position; k < smaller(position + 2 * length - 1, count); ++k) {
      move(schedule.order[k], !schedule.on_gpu[schedule.order[k]]);
    }
  } else {
    change_turn(timeline, schedule.order, position, random);
    if (kind < 0.75) move(number, !schedule.on_gpu[number]);
  }
}

// Accepts a slower neighbour by a random amount, which shrinks to nothing.
bool anneal(Timeline& timeline, Schedule& best, Heap& heap, Error& error) {
  const int64_t count = int64_t(timeline.jobs.size);
  const int64_t trials = smaller(kTrialsPerJob * count, kMostSimulatedJobs / larger<int64_t>(count, 1));
  Schedule current, neighbour;
  if (!current.create(timeline.jobs.size, heap, error) || !neighbour.create(timeline.jobs.size, heap, error)) {
    return false;
  }
  current.copy(best);
  double time = timeline.simulate(best), least = time;
  Random random;
  for (int64_t trial = 0; trial < trials; ++trial) {
    const double left = 1 - double(trial) / double(trials), temperature = 0.1 * least / double(count) * (left * left);
    neighbour.copy(current);
    change(timeline, neighbour, random);
    const double taken = timeline.simulate(neighbour);
    if (!(taken < time - temperature * log(1 - random.fraction()))) continue;
    current.copy(neighbour), time = taken;
    if (time < least) best.copy(current), least = time;
  }
  return true;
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
  if (timeline.simulate(listed) <= timeline.simulate(schedule)) schedule.copy(listed);
  if (!anneal(timeline, schedule, heap, error)) return false;
  if (!(timeline.simulate(schedule) < kMargin * timeline.simulate(single))) schedule.copy(single);
  return true;
}

}  // namespace nnc::rt::gpu
