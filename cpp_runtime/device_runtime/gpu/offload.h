// Shares a plan's layers between the CPU and an OpenCL device, as the settings ask.
#pragma once

#include "gpu/assignment.h"
#include "gpu/queue.h"
#include "plan/plan.h"

namespace nnc::rt {

struct PackagedProfile {
  const char* name;
  Span<const uint8_t> text;
};

// For one plan. It touches OpenCL only if the settings ask for that. They and the profiles are read in `sequence`.
class GpuOffload final : public Offload {
 public:
  GpuOffload(const BackendSettings& settings, Span<const PackagedProfile> profiles, int threads)
      : settings_(settings), profiles_(profiles), threads_(threads) {}

  bool sequence(Program& program, Error& error) override;
  void abandon_run() override;

 private:
  bool assign(const Program& program, gpu::Schedule& schedule, Error& error);
  bool obtain_profile(const Program& program, gpu::Profile& profile, bool& found, Error& error);
  bool open_queue(Program& program, gpu::Schedule& schedule, Span<const gpu::Command>& commands, Error& error);
  void log_placement(const Program& program, const gpu::Schedule& schedule) const;

  const BackendSettings& settings_;
  Span<const PackagedProfile> profiles_;
  int threads_;
  gpu::DeviceName device_;
  gpu::Queue queue_;
};

}  // namespace nnc::rt
