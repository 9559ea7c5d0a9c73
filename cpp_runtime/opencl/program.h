// A plan's program and kernels, from the cache or from source.
#pragma once

#include "opencl/binary_cache.h"
#include "opencl/choice.h"
#include "opencl/plan.h"

namespace nnc {
namespace {
namespace opencl {

// `kernels` has a place for each launch. What this makes is the caller's to release, even on failure.
class ProgramBuilder {
 public:
  ProgramBuilder(const Driver& cl, const Choice& choice, Handle context, const Plan& plan, Handle& program,
                 Handle* kernels)
      : cl_(cl), choice_(choice), context_(context), plan_(plan), program_(program), kernels_(kernels) {}

  bool build(const char* cache_folder, Report& report) {
    Hash key;
    if (!identify(key, report)) return false;
    const BinaryCache cache(cache_folder, key.value);
    if (from_binary(cache)) return true;
    if (!from_source(report)) return false;
    if (cache.enabled()) save(cache);  // Only now: Mali's driver compiles when a kernel is created.
    return true;
  }

 private:
  bool identify(Hash& key, Report& report) const {
    for (size_t k = 0; k < plan_.sources.size; ++k) key.add(plan_.sources.data[k]);
    key.add(choice_.name);
    const auto add = [&](auto ask, Handle subject, uint32_t what) {
      char text[1024];
      if (!succeeded(ask(subject, what, sizeof text, text, nullptr), "asking for a version", report)) return false;
      return key.add(text), true;
    };
    return add(cl_.GetPlatformInfo, choice_.platform, kPlatformVersion) &&
           add(cl_.GetDeviceInfo, choice_.device, kDeviceVersion) &&
           add(cl_.GetDeviceInfo, choice_.device, kDriverVersion);
  }

  bool from_binary(const BinaryCache& cache) {
    size_t size;
    Mapping mapping;
    const char* binary = cache.read(mapping, size);
    if (!binary) return false;
    int32_t status;
    program_ = cl_.CreateProgramWithBinary(context_, 1, &choice_.device, &size, &binary, nullptr, &status);
    char ignored[1];
    Report unheard(ignored, sizeof ignored);
    if (!status && compile(unheard)) return true;
    for (size_t k = 0; k < plan_.launches.size; ++k) release(cl_.ReleaseKernel, kernels_[k]);
    release(cl_.ReleaseProgram, program_);
    return false;
  }

  bool from_source(Report& report) {
    int32_t status;
    program_ =
        cl_.CreateProgramWithSource(context_, uint32_t(plan_.sources.size), plan_.sources.data, nullptr, &status);
    return succeeded(status, "clCreateProgramWithSource", report) && compile(report);
  }

  bool compile(Report& report) {
    if (!succeeded(cl_.BuildProgram(program_, 1, &choice_.device, "-w", nullptr, nullptr), "clBuildProgram", report)) {
      append_log(report);
      return false;
    }
    for (size_t k = 0; k < plan_.launches.size; ++k) {
      int32_t status;
      kernels_[k] = cl_.CreateKernel(program_, plan_.launches.data[k].kernel, &status);
      if (!succeeded(status, "clCreateKernel", report)) return false;
    }
    return true;
  }

  void append_log(Report& report) const {
    size_t size;
    if (cl_.GetProgramBuildInfo(program_, choice_.device, kBuildLog, 0, nullptr, &size)) return;
    char* log = static_cast<char*>(calloc(size + 1, 1));
    if (log && !cl_.GetProgramBuildInfo(program_, choice_.device, kBuildLog, size, log, nullptr)) {
      report.append(": %.700s", log);
    }
    free(log);
  }

  void save(const BinaryCache& cache) const {
    size_t size;
    if (cl_.GetProgramInfo(program_, kBinarySizes, sizeof size, &size, nullptr) || !size) return;
    char* binary = static_cast<char*>(malloc(size));
    if (binary && !cl_.GetProgramInfo(program_, kBinaries, sizeof binary, &binary, nullptr)) cache.write(binary, size);
    free(binary);
  }

  const Driver& cl_;
  const Choice& choice_;
  Handle context_;
  const Plan& plan_;
  Handle& program_;
  Handle* kernels_;
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
