#include "gpu/assignment.h"

#include "gpu/kernels.h"
#include "gpu/work.h"

namespace nnc::rt::gpu {
namespace {

// Such layers depend on each other through more than their outputs, so they keep their order.
bool has_effects(const Layer& layer) {
  const bool is_stateless = each_operand(layer, [](const Tensor& x) { return x.storage != Storage::kVariable; });
  return layer.is_impure || layer.op() == Op::CUSTOM || !is_stateless;
}

// A job for each layer, and a last one that reads the outputs. After the program's tensors comes one for each layer,
// which costs nothing to move, and only puts the next layer with effects after it.
bool describe(const Program& program, const BackendSettings& settings, const Profile& profile, Timeline& timeline,
              Heap& heap, Error& error) {
  const size_t count = program.layers.size;
  timeline.jobs = heap.array<Job>(count + 1, error);
  timeline.crossings = heap.array<double>(program.tensors.size + count, error);
  if (!timeline.jobs.data || !timeline.crossings.data) return false;
  for (const Tensor& tensor : program.tensors) {
    const bool has_shape = tensor.users > 0;
    if (has_shape) timeline.crossings[tensor.index] = profile.latency + double(tensor.bytes()) / profile.bytes_per_us;
  }
  int last_effect = -1;
  for (size_t k = 0; k < count; ++k) {
    const Layer& layer = *program.layers[k];
    Job& job = timeline.jobs[k];
    const Backend pin = has_kernel(layer) ? settings.pinned(layer.op()) : Backend::kCpu;
    job.cpu = profile.layers[k].cpu, job.gpu = pin == Backend::kCpu ? kNever : profile.layers[k].gpu;
    if (pin == Backend::kOpenCl) job.gpu = job.gpu < kNever ? job.gpu : job.cpu, job.cpu = kNever;
    if (!each_operand(layer, [&](const Tensor& x) { return job.reads.add(x.index, heap, error); })) return false;
    for (const Tensor* output : layer.outputs) {
      if (!job.writes.add(output->index, heap, error)) return false;
    }
    if (!has_effects(layer)) continue;
    if (last_effect >= 0 && !job.reads.add(last_effect, heap, error)) return false;
    if (!job.writes.add(last_effect = int(program.tensors.size + k), heap, error)) return false;
  }
  for (const Tensor* output : program.outputs) {
    if (!timeline.jobs[count].reads.add(output->index, heap, error)) return false;
  }
  return timeline.link(heap, error);
}

}  // namespace

// A move that is not pinned there is on the GPU only if it leads to or from arithmetic there.
bool assign_by_settings(const Program& program, const BackendSettings& settings, Schedule& schedule, Error& error) {
  Heap heap;
  const Span<bool> follows = heap.array<bool>(program.tensors.size, error);
  const Span<bool> leads = heap.array<bool>(program.tensors.size, error);
  if (!follows.data || !leads.data) return false;
  const auto may = [&](const Layer& layer) {
    const Backend pin = settings.pinned(layer.op());
    return (pin == Backend::kUnset ? settings.preferred() : pin) == Backend::kOpenCl && has_kernel(layer);
  };
  const auto must = [&](const Layer& layer) {
    return !is_move(layer) || settings.pinned(layer.op()) != Backend::kUnset;
  };
  for (size_t k = 0; k < program.layers.size; ++k) {
    const Layer& layer = *program.layers[k];
    if (may(layer) && (must(layer) || !each_operand(layer, [&](const Tensor& x) { return !follows[x.index]; }))) {
      schedule.on_gpu[k] = follows[layer.output().index] = true;
    }
  }
  for (size_t k = program.layers.size; k--;) {
    const Layer& layer = *program.layers[k];
    if (may(layer) && (must(layer) || leads[layer.output().index])) {
      schedule.on_gpu[k] = each_operand(layer, [&](const Tensor& x) { return leads[x.index] = true; });
    }
  }
  return true;
}

bool assign_by_profile(const Program& program, const BackendSettings& settings, const Profile& profile,
                       Schedule& schedule, Prediction& prediction, Error& error) {
  Heap heap;
  Timeline timeline;
  Schedule jobs;
  if (!describe(program, settings, profile, timeline, heap, error) || !jobs.create(timeline.jobs.size, heap, error)) {
    return false;
  }
  on_single_device(timeline, false, jobs), prediction.on_cpu = timeline.simulate(jobs);
  on_single_device(timeline, true, jobs), prediction.on_gpu = timeline.simulate(jobs);
  if (!find_schedule(timeline, jobs, error)) return false;
  prediction.scheduled = timeline.simulate(jobs);
  size_t position = 0;
  for (const int number : jobs.order) {
    if (size_t(number) < program.layers.size)
      schedule.order[position++] = number, schedule.on_gpu[number] = jobs.on_gpu[number];
  }
  return true;
}

}  // namespace nnc::rt::gpu
