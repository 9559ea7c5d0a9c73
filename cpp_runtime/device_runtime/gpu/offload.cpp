#include "gpu/offload.h"

#include "gpu/kernels.h"
#include "gpu/steps.h"

namespace nnc::rt {
namespace {

bool has_arithmetic_for_gpu(const Program& program) {
  for (const Layer* layer : program.layers) {
    if (gpu::has_kernel(*layer) && !gpu::is_move(*layer)) return true;
  }
  return false;
}

void put_on_cpu(gpu::Schedule& schedule) {
  for (size_t k = 0; k < schedule.order.size; ++k) schedule.order[k] = int(k), schedule.on_gpu[k] = false;
}

}  // namespace

// A file that is named must fit. The package's profiles may be for other devices.
bool GpuOffload::obtain_profile(const Program& program, gpu::Profile& profile, bool& found, Error& error) {
  const char* const path = settings_.profile_path();
  found = true;
  if (!settings_.gathers()) {
    if (*path) {
      return gpu::load_profile(path, program, device_.chars, profile, error) ||
             error.within("cannot use the profile %.150s (PROFILING_MODE=1 gathers one)", path);
    }
    Heap heap;
    const Span<Error> reasons = heap.array<Error>(profiles_.size, error);
    if (!reasons.data) return false;
    for (size_t k = 0; k < profiles_.size; ++k) {
      if (gpu::read_profile(profiles_[k].text, program, device_.chars, profile, reasons[k])) return true;
    }
    for (size_t k = 0; k < profiles_.size; ++k) {
      log_failure("not using the package's %s: %s", profiles_[k].name, reasons[k].message());
    }
    if (settings_.scheduling() == BackendSettings::Scheduling::kFromPackage) return found = false, true;
  }
  return gpu::measure_profile(program, threads_, profile, error) &&
         (!*path || gpu::save_profile(path, program, device_.chars, profile, error));
}

bool GpuOffload::assign(const Program& program, gpu::Schedule& schedule, Error& error) {
  using Scheduling = BackendSettings::Scheduling;
  const Scheduling scheduling = settings_.scheduling();
  if (scheduling == Scheduling::kNever || (scheduling == Scheduling::kFromPackage && profiles_.empty())) {
    return gpu::assign_by_settings(program, settings_, schedule, error);
  }
  if (!has_arithmetic_for_gpu(program)) {
    return log_failure("no layer of this model has an OpenCL kernel, so there is nothing to profile or schedule"), true;
  }
  Heap heap;
  gpu::Profile profile = {heap.array<gpu::Profile::Times>(program.layers.size, error)};
  bool found = false;
  if (!profile.layers.data || !gpu::find_device(device_, error) || !obtain_profile(program, profile, found, error)) {
    return false;
  }
  if (!found) return gpu::assign_by_settings(program, settings_, schedule, error);
  if (profile.threads && profile.threads != threads_) {
    log_failure("the profile was measured with %d thread(s), but the model runs with %d", profile.threads, threads_);
  }
  gpu::Prediction predicted;
  if (!gpu::assign_by_profile(program, settings_, profile, schedule, predicted, error)) return false;
  log_note("predicted %.0f us; %.0f us on cpu, %.0f us on opencl", predicted.scheduled, predicted.on_cpu,
           predicted.on_gpu);
  return true;
}

bool GpuOffload::open_queue(Program& program, gpu::Schedule& schedule, Span<const gpu::Command>& commands,
                            Error& error) {
  if (!memchr(schedule.on_gpu.data, true, schedule.on_gpu.size)) return true;
  gpu::Work work(error);
  if (!work.write(program, schedule, program.shared.heap)) return false;
  if (work.code.launches.empty()) return put_on_cpu(schedule), true;  // It had only views.
  if (!gpu::find_device(device_, error) || !queue_.open(work, false, error)) return false;
  return commands = work.commands, true;
}

void GpuOffload::log_placement(const Program& program, const gpu::Schedule& schedule) const {
  size_t on_gpu = 0;
  for (const int number : schedule.order) {
    const Layer& layer = *program.layers[number];
    on_gpu += schedule.on_gpu[number];
    log_note("%s %s '%s'", schedule.on_gpu[number] ? "opencl" : "cpu", name_of(layer.op()), gpu::label_of(layer));
  }
  log_note("%zu layer(s) on cpu, %zu on opencl%s%s", program.layers.size - on_gpu, on_gpu, on_gpu ? ": " : "",
           on_gpu ? device_.chars : "");
}

bool GpuOffload::sequence(Program& program, Error& error) {
  Heap heap;
  gpu::Schedule schedule;
  if (!settings_.check(error) || !schedule.create(program.layers.size, heap, error)) return false;
  Span<const gpu::Command> commands;
  if (!assign(program, schedule, error) || !open_queue(program, schedule, commands, error)) {
    if (error.kind() != Error::kDevice || settings_.gathers()) return false;
    if (!settings_.allows(Backend::kCpu))
      return error.within("cpu is not among the available backends, and opencl fails");
    log_failure("running on the CPU alone: %s", error.message());
    error.clear(), put_on_cpu(schedule);
  }
  log_placement(program, schedule);
  return gpu::interleave(program, schedule, commands, queue_, error);
}

void GpuOffload::abandon_run() {
  Error ignored;  // The run has failed already.
  queue_.end_run(ignored);
}

}  // namespace nnc::rt
