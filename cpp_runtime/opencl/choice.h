// Choosing among the OpenCL libraries and devices of a machine.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "opencl/driver.h"

namespace nnc {
namespace {
namespace opencl {

struct Choice {
  void* library;
  Handle platform;
  Handle device;
  bool is_gpu;
  char name[512];  // "device (platform)"
};

class Chooser {
 public:
  Chooser(Driver& cl, Report& report) : cl_(cl), report_(report) {}

  // Binds the driver to the library of the device that it chooses. `wanted` is a device's number or a part of its name.
  // Without one, or $NNC_OPENCL_DEVICE, the first GPU wins, or else the first device.
  bool choose(const char* wanted, Choice& choice) {
    if (!wanted && !(wanted = getenv("NNC_OPENCL_DEVICE"))) wanted = "";
    if (DriverOwner::is_ancestor()) return report_.add("%s", kForked), false;
    const ListingLock lock;
    const char* const named = trusted_variable("NNC_OPENCL_LIBRARY");
    if (named && *named) {
      if (!add_library(named)) return report_.add("cannot load $NNC_OPENCL_LIBRARY: %s", not_found_), false;
    } else {
      search_libraries(wanted);
    }
    const Choice* found = find(wanted);
    if (!found && !*wanted && count_) found = devices_;
    return found ? cl_.bind((choice = *found).library, report_) : (explain(wanted), false);
  }

 private:
  static constexpr uint32_t kMost = 16;
  static constexpr int32_t kNoPlatform = -1001, kNoDevice = -1;

  // Only as far as it takes. A loader may lack the vendor's driver, and still offer others, such as Mesa or PoCL.
  void search_libraries(const char* wanted) {
    if (find_symbol(loaded_libraries(), "clGetPlatformIDs")) {
      add_platforms(loaded_libraries());  // The program's own stands in for the loader.
    } else {
      add_library("libOpenCL.so.1");
      if (!find(wanted)) add_library("libOpenCL.so");
    }
    if (!find(wanted)) add_library("libmali.so");
    if (!find(wanted)) add_library("libGLES_mali.so");
  }

  const Choice* find(const char* wanted) const {
    char* end;
    const long number = strtol(wanted, &end, 10);
    for (int k = 0; k < count_; ++k) {
      const Choice& each = devices_[k];
      if (!*wanted ? each.is_gpu : *end ? strcasestr(each.name, wanted) != nullptr : number == k) return &each;
    }
    return nullptr;
  }

  void explain(const char* wanted) const {
    if (count_) {
      report_.add("no OpenCL device matches '%.100s'; there are", wanted);
      for (int k = 0; k < count_; ++k) report_.append("%s %d: %s", k ? "," : "", k, devices_[k].name);
    } else if (has_library_) {
      report_.add("%s", failed_.failed() ? failures_ : "the OpenCL driver offers no usable device");
    } else {
      report_.add("no OpenCL driver is installed (%s)", not_found_);
    }
  }

  bool add_library(const char* name) {
    if (void* const library = load_library(name)) return add_platforms(library), true;
    if (const char* problem = loader_error(); problem && !*not_found_)
      snprintf(not_found_, sizeof not_found_, "%s", problem);
    return false;
  }

  void add_platforms(void* library) {
    has_library_ = true;
    if (!cl_.bind(library, failed_)) return;
    Handle platforms[kMost];
    uint32_t found = 0;
    const int32_t status = cl_.GetPlatformIDs(kMost, platforms, &found);
    if (status == kNoPlatform || !succeeded(status, "clGetPlatformIDs", failed_)) return;
    if (found) DriverOwner::claim();
    for (uint32_t k = 0; k < found && k < kMost; ++k) {
      succeeded(add_devices(library, platforms[k]), "listing the devices", failed_);
    }
  }

  int32_t add_devices(void* library, Handle platform) {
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
      Choice& choice = devices_[count_] = {library, platform, devices[k], (type & kGpu) != 0, ""};
      snprintf(choice.name, sizeof choice.name, "%s (%s)", name, platform_name);
      count_ += !is_listed(choice);
    }
    return status;
  }

  // A vendor's library may also be registered with the loader.
  bool is_listed(const Choice& choice) const {
    for (int k = 0; k < count_; ++k) {
      const Choice& each = devices_[k];
      if (each.device == choice.device && each.is_gpu == choice.is_gpu && !strcmp(each.name, choice.name)) return true;
    }
    return false;
  }

  Driver& cl_;
  Report& report_;
  char failures_[512] = "", not_found_[256] = "";
  Report failed_{failures_, sizeof failures_};  // One broken driver does not hide another's devices.
  bool has_library_ = false;
  Choice devices_[kMost];
  int count_ = 0;
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
