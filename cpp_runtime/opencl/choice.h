// Choosing among the OpenCL devices of a machine.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "opencl/driver.h"

namespace nnc {
namespace {
namespace opencl {

struct Choice {
  Handle platform;
  Handle device;
  bool is_gpu;
  char name[512];  // "device (platform)"
};

class Chooser {
 public:
  Chooser(const Driver& cl, Report& report) : cl_(cl), report_(report) {}

  // `wanted` is a device's number or a part of its name. Without one the first GPU wins, or else the first device.
  bool choose(const char* wanted, Choice& choice) {
    if (!list_devices()) return false;
    if (count_ == 0) {
      report_.add("the OpenCL driver offers no usable device");
      return false;
    }
    for (int k = 0; k < count_; ++k) {
      if (*wanted ? matches(k, wanted) : devices_[k].is_gpu) return choice = devices_[k], true;
    }
    if (!*wanted) return choice = devices_[0], true;
    report_.add("no OpenCL device matches '%.100s'; there are", wanted);
    for (int k = 0; k < count_; ++k) report_.append("%s %d: %s", k ? "," : "", k, devices_[k].name);
    return false;
  }

 private:
  static constexpr uint32_t kMost = 16;
  static constexpr int32_t kNoPlatform = -1001, kNoDevice = -1;

  bool matches(int index, const char* wanted) const {
    char* end;
    const long number = strtol(wanted, &end, 10);
    return *end ? strcasestr(devices_[index].name, wanted) != nullptr : number == index;
  }

  // One platform's broken driver does not hide another's devices: it is reported only if there are none.
  bool list_devices() {
    Handle platforms[kMost];
    uint32_t found = 0;
    const int32_t status = cl_.GetPlatformIDs(kMost, platforms, &found);
    if (status == kNoPlatform) return true;
    if (!succeeded(status, "clGetPlatformIDs", report_)) return false;
    int32_t failure = 0;
    for (uint32_t k = 0; k < found && k < kMost; ++k) {
      if (const int32_t problem = add_devices(platforms[k])) failure = problem;
    }
    return count_ || succeeded(failure, "listing the devices", report_);
  }

  int32_t add_devices(Handle platform) {
    Handle devices[kMost];
    uint32_t found = 0;
    char platform_name[250], name[250];
    int32_t status = cl_.GetDeviceIDs(platform, kAnyDevice, kMost, devices, &found);
    if (status == kNoDevice) return 0;
    if (!status) status = cl_.GetPlatformInfo(platform, kPlatformName, sizeof platform_name, platform_name, nullptr);
    for (uint32_t k = 0; !status && k < found && k < kMost && count_ < int(kMost); ++k) {
      uint64_t type = 0;
      uint32_t available = 0, compiles = 0;
      const auto ask = [&](uint32_t what, auto& answer) {
        if (!status) status = cl_.GetDeviceInfo(devices[k], what, sizeof answer, &answer, nullptr);
      };
      ask(kDeviceType, type), ask(kDeviceAvailable, available), ask(kDeviceHasCompiler, compiles);
      ask(kDeviceName, name);
      if (status || !available || !compiles) continue;
      Choice& choice = devices_[count_++] = {platform, devices[k], (type & kGpu) != 0, ""};
      snprintf(choice.name, sizeof choice.name, "%s (%s)", name, platform_name);
    }
    return status;
  }

  const Driver& cl_;
  Report& report_;
  Choice devices_[kMost];
  int count_ = 0;
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
