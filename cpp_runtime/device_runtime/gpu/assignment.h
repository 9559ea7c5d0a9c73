// Which device computes each layer of a program, and in what order.
#pragma once

#include "gpu/profile.h"
#include "gpu/settings.h"

namespace nnc::rt::gpu {

// In microseconds.
struct Prediction {
  double scheduled, on_cpu, on_gpu;  // The last two with all on that device that may be.
};

// Each takes a schedule that has the program's layers in their order, on the CPU.
bool assign_by_settings(const Program& program, const BackendSettings& settings, Schedule& schedule, Error& error);
bool assign_by_profile(const Program& program, const BackendSettings& settings, const Profile& profile,
                       Schedule& schedule, Prediction& prediction, Error& error);

}  // namespace nnc::rt::gpu
