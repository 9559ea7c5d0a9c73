// Timing each layer on each device, and the transfers, on made-up inputs.
#include "gpu/kernels.h"
#include "gpu/profile.h"
#include "gpu/queue.h"
#include "plan/plan.h"
#include "platform/platform.h"

namespace nnc::rt::gpu {
namespace {

constexpr int kRuns = 6;                                          // The first warms up, and does not count.
constexpr int32_t kSmallCrossing = 16, kLargeCrossing = 1 << 18;  // In elements.
constexpr double kFastestCrossing = 1e6;                          // Bytes a microsecond, where noise hides their cost.

struct Samples {
  int64_t nanoseconds[kRuns] = {};

  double median_us() const {
    int64_t sorted[kRuns - 1];
    for (int count = 0; count < kRuns - 1; ++count) {
      int k = count;
      for (; k > 0 && sorted[k - 1] > nanoseconds[1 + count]; --k) sorted[k] = sorted[k - 1];
      sorted[k] = nanoseconds[1 + count];
    }
    return double(larger<int64_t>(sorted[(kRuns - 1) / 2], 0)) / 1000;
  }
};

void* made_up(Type type, uint64_t bytes, Heap& heap, Error& error) {
  float* const data = static_cast<float*>(heap.bytes(bytes, error));
  for (size_t k = 0; data && type == Type::kFloat32 && k < bytes / sizeof(float); ++k) data[k] = float(1 + k % 61) / 64;
  return data;
}

// Puts every layer on the CPU, behind a stopwatch.
struct CpuTimer : Offload {
  struct Timed : Step {
    Step& inner;
    Samples& samples;
    const int& turn;

    Timed(Step& step, Samples& times, const int& run) : Step(step), inner(step), samples(times), turn(run) {}
    bool run(Workers& workers, Error&) override {
      Error ignored;  // Made-up data may have no result.
      const int64_t start = nanoseconds();
      inner.run(workers, ignored);
      return samples.nanoseconds[turn] += nanoseconds() - start, true;
    }
  };

  // A loop might never end on made-up data, and a custom operator may have effects. Such layers count as free.
  struct Skipped : Step {
    explicit Skipped(const Layer& skipped) { writes = skipped.outputs; }
    bool run(Workers&, Error&) override {
      for (const Tensor* output : writes) {
        if (output->bytes()) memset(output->data(), 0, size_t(output->bytes()));
      }
      return true;
    }
  };

  Span<Samples> samples;
  int turn = 0;

  bool sequence(Program& program, Error& error) override {
    Heap& heap = program.shared.heap;
    for (size_t k = 0; k < program.layers.size; ++k) {
      Layer& layer = *program.layers[k];
      if (layer.is_impure || layer.op() == Op::CUSTOM) {
        Step* const step = heap.make<Skipped>(error, layer);
        if (!step || !program.steps.add(step, heap, error)) return false;
        continue;
      }
      size_t added = program.steps.size;
      if (!add_cpu_step(program, layer, error)) return false;
      for (; added < program.steps.size; ++added) {
        if (!(program.steps[added] = heap.make<Timed>(error, *program.steps[added], samples[k], turn))) return false;
      }
    }
    return true;
  }
  void abandon_run() override {}
};

// In a plan of its own, since steps cannot be taken out of a program again.
bool time_cpu(const Program& program, int threads, Profile& profile, Error& error) {
  Heap heap;
  CpuTimer timer;
  timer.samples = heap.array<Samples>(program.layers.size, error);
  const Span<Binding> bindings = heap.array<Binding>(program.inputs.size, error);
  const Span<void*> inputs = heap.array<void*>(program.inputs.size, error);
  const Span<void*> outputs = heap.array<void*>(program.outputs.size, error);
  if (!timer.samples.data || !bindings.data || !inputs.data || !outputs.data) return false;
  for (size_t k = 0; k < inputs.size; ++k) {
    const Tensor& input = *program.inputs[k];
    bindings[k] = {input.shape, input.is_constant() ? input.data() : nullptr};
    if (!(inputs[k] = made_up(input.type, input.bytes(), heap, error))) return false;
  }
  for (size_t k = 0; k < outputs.size; ++k) {
    if (!(outputs[k] = heap.bytes(program.outputs[k]->bytes(), error))) return false;
  }
  const Shared& shared = program.shared;
  Plan plan;
  if (!plan.infer(*shared.model, bindings, shared.customs, error) ||
      !plan.prepare({threads, shared.reference_kernels, &timer}, error)) {
    return false;
  }
  for (; timer.turn < kRuns; ++timer.turn) {
    if (!plan.run(inputs.data, outputs.data, error)) return false;
  }
  for (size_t k = 0; k < program.layers.size; ++k) profile.layers[k].cpu = timer.samples[k].median_us();
  return true;
}

// With the delays of waking each side, which no event shows.
bool time_crossing(Queue& queue, int32_t elements, void* from, void* to, double& microseconds, Error& error) {
  Tensor tensor;
  tensor.shape = {1, {elements}};
  Samples samples;
  for (int64_t& sample : samples.nanoseconds) {
    Queue::Times unused;
    const int64_t start = nanoseconds();
    queue.add({Command::kUpload, 0, &tensor}, from, &unused), queue.add({Command::kDownload, 0, &tensor}, to, &unused);
    if (!queue.end_run(error)) return false;
    sample = (nanoseconds() - start) / 2;
  }
  return microseconds = samples.median_us(), true;
}

// The gaps between commands are shared equally among the launches.
bool time_launches(Queue& queue, const Work& work, void* from, void* to, Profile& profile, Heap& heap, Error& error) {
  const Span<Queue::Times> times = heap.array<Queue::Times>(work.commands.size, error);
  const Span<Samples> samples = heap.array<Samples>(work.commands.size, error);
  if (!times.data || !samples.data) return false;
  Samples gaps;
  for (int turn = 0; turn < kRuns; ++turn) {
    const int64_t start = nanoseconds();
    for (size_t k = 0; k < times.size; ++k) {
      queue.add(work.commands[k], work.commands[k].kind == Command::kUpload ? from : to, &times[k]);
    }
    if (!queue.end_run(error)) return false;
    gaps.nanoseconds[turn] = nanoseconds() - start;
    for (size_t k = 0; k < times.size; ++k) {
      gaps.nanoseconds[turn] -= samples[k].nanoseconds[turn] = times[k].start_and_duration[1];
    }
  }
  const double gap = gaps.median_us() / double(work.code.launches.size);
  for (size_t k = 0; k < times.size; ++k) {
    const Command& command = work.commands[k];
    if (command.kind == Command::kLaunch) profile.layers[command.layer].gpu += samples[k].median_us() + gap;
  }
  return true;
}

// The CPU's layers do not run meanwhile: every upload brings the same made-up data.
bool time_gpu(const Program& program, Profile& profile, Error& error) {
  Heap heap;
  Schedule schedule;
  if (!schedule.create(program.layers.size, heap, error)) return false;
  for (size_t k = 0; k < program.layers.size; ++k) {
    schedule.on_gpu[k] = has_kernel(*program.layers[k]);
    profile.layers[k].gpu = schedule.on_gpu[k] ? 0 : kNever;
  }
  Work work(error);
  if (!work.write(program, schedule, heap)) return false;
  constexpr uint64_t kLargeBytes = kLargeCrossing * sizeof(float);
  uint64_t largest = kLargeBytes;
  for (const Command& command : work.commands) largest = larger(largest, command.host ? command.host->bytes() : 0);
  work.arena_bytes = larger(work.arena_bytes, kLargeBytes);
  void *const from = made_up(Type::kFloat32, largest, heap, error), *const to = heap.bytes(largest, error);
  Queue queue;
  double large = 0;
  if (!from || !to || !queue.open(work, true, error) || !time_launches(queue, work, from, to, profile, heap, error) ||
      !time_crossing(queue, kSmallCrossing, from, to, profile.latency, error) ||
      !time_crossing(queue, kLargeCrossing, from, to, large, error)) {
    return false;
  }
  profile.bytes_per_us = kLargeBytes / larger(large - profile.latency, kLargeBytes / kFastestCrossing);
  return true;
}

}  // namespace

bool measure_profile(const Program& program, int threads, Profile& profile, Error& error) {
  profile.threads = threads;
  return time_gpu(program, profile, error) && time_cpu(program, threads, profile, error);
}

}  // namespace nnc::rt::gpu
