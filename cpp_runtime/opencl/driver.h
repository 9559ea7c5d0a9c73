// The part of OpenCL 1.1 that nnc uses, found at run time. So a library builds without OpenCL's headers, and starts
// on a machine without its driver.
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model/report.h"

namespace nnc {
namespace {
namespace opencl {

using Handle = struct Object*;  // A platform, device, context, queue, buffer, program, kernel or event.

constexpr uint64_t kAnyDevice = 0xFFFFFFFF, kGpu = 4;
constexpr uint64_t kReadWrite = 1, kReadOnly = 4, kCopyHostMemory = 32, kProfilingQueue = 2;
constexpr uint32_t kPlatformVersion = 0x0901, kPlatformName = 0x0902, kContextPlatform = 0x1084;
constexpr uint32_t kDeviceType = 0x1000, kDeviceItemSizes = 0x1005, kDeviceAvailable = 0x1027;
constexpr uint32_t kDeviceHasCompiler = 0x1028, kDeviceName = 0x102B, kDriverVersion = 0x102D, kDeviceVersion = 0x102F;
constexpr uint32_t kBinarySizes = 0x1165, kBinaries = 0x1166, kBuildLog = 0x1183, kKernelGroupSize = 0x11B0;
constexpr uint32_t kQueuedAt = 0x1280, kStartedAt = 0x1282, kEndedAt = 0x1283;

// clang-format off
#define NNC_OPENCL_FUNCTIONS(F) \
  F(int32_t, GetPlatformIDs, uint32_t, Handle*, uint32_t*) \
  F(int32_t, GetPlatformInfo, Handle, uint32_t, size_t, void*, size_t*) \
  F(int32_t, GetDeviceIDs, Handle, uint64_t, uint32_t, Handle*, uint32_t*) \
  F(int32_t, GetDeviceInfo, Handle, uint32_t, size_t, void*, size_t*) \
  F(Handle, CreateContext, const intptr_t*, uint32_t, const Handle*, void*, void*, int32_t*) \
  F(Handle, CreateCommandQueue, Handle, Handle, uint64_t, int32_t*) \
  F(Handle, CreateBuffer, Handle, uint64_t, size_t, const void*, int32_t*) \
  F(Handle, CreateProgramWithSource, Handle, uint32_t, const char* const*, const size_t*, int32_t*) \
  F(Handle, CreateProgramWithBinary, Handle, uint32_t, const Handle*, const size_t*, const char* const*, int32_t*, int32_t*) \
  F(int32_t, BuildProgram, Handle, uint32_t, const Handle*, const char*, void*, void*) \
  F(int32_t, GetProgramInfo, Handle, uint32_t, size_t, void*, size_t*) \
  F(int32_t, GetProgramBuildInfo, Handle, Handle, uint32_t, size_t, void*, size_t*) \
  F(Handle, CreateKernel, Handle, const char*, int32_t*) \
  F(int32_t, SetKernelArg, Handle, uint32_t, size_t, const void*) \
  F(int32_t, GetKernelWorkGroupInfo, Handle, Handle, uint32_t, size_t, void*, size_t*) \
  F(int32_t, EnqueueNDRangeKernel, Handle, Handle, uint32_t, const size_t*, const size_t*, const size_t*, uint32_t, const Handle*, Handle*) \
  F(int32_t, EnqueueWriteBuffer, Handle, Handle, uint32_t, size_t, size_t, const void*, uint32_t, const Handle*, Handle*) \
  F(int32_t, EnqueueReadBuffer, Handle, Handle, uint32_t, size_t, size_t, void*, uint32_t, const Handle*, Handle*) \
  F(int32_t, Flush, Handle) \
  F(int32_t, Finish, Handle) \
  F(int32_t, WaitForEvents, uint32_t, const Handle*) \
  F(int32_t, GetEventProfilingInfo, Handle, uint32_t, size_t, void*, size_t*) \
  F(int32_t, ReleaseEvent, Handle) \
  F(int32_t, ReleaseKernel, Handle) \
  F(int32_t, ReleaseProgram, Handle) \
  F(int32_t, ReleaseMemObject, Handle) \
  F(int32_t, ReleaseCommandQueue, Handle) \
  F(int32_t, ReleaseContext, Handle)
// clang-format on

struct Driver {
#define NNC_DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
  NNC_OPENCL_FUNCTIONS(NNC_DECLARE)
#undef NNC_DECLARE

  bool bind(void* library, Report& report) {
#define NNC_FIND(Result, name, ...)                                             \
  if (!(name = reinterpret_cast<decltype(name)>(dlsym(library, "cl" #name)))) { \
    report.add("the OpenCL library lacks cl%s", #name);                         \
    return false;                                                               \
  }
    NNC_OPENCL_FUNCTIONS(NNC_FIND)
#undef NNC_FIND
    return true;
  }
};

// A driver's threads do not survive a fork, and the child would wait for them for ever. So the first process to use a
// driver leaves a mapping named after itself. Like the driver, and unlike a variable, that is common to all models,
// outlives their libraries, passes to a forked child and ends at exec.
class DriverOwner {
 public:
  static bool is_ancestor() {
    const long owner = find();
    return owner && owner != getpid();
  }

  static void claim() {
    if (find()) return;
    constexpr unsigned kCloseOnExec = 1;
    char name[64];
    snprintf(name, sizeof name, "%s%ld", kMark, long(getpid()));
    const int file = int(syscall(SYS_memfd_create, name, kCloseOnExec));  // glibc has it only since 2.27.
    if (file >= 0) mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0), close(file);
  }

 private:
  static constexpr char kMark[] = "nnc-opencl-owner-";

  static long find() {
    FILE* const maps = fopen("/proc/self/maps", "re");
    if (!maps) return 0;
    long owner = 0;
    for (char line[256]; !owner && fgets(line, sizeof line, maps);) {
      if (const char* const mark = strstr(line, kMark)) owner = atol(mark + strlen(kMark));
    }
    fclose(maps);
    return owner;
  }
};

// PoCL crashes if two threads are the first to list its devices. A mutex here would hold back only this library's
// threads, and a fork could leave it locked; a lock on the process's own folder has neither fault.
class ListingLock {
 public:
  ListingLock() {
    while (folder_ >= 0 && flock(folder_, LOCK_EX) && errno == EINTR) continue;
  }
  ListingLock(const ListingLock&) = delete;
  ~ListingLock() {
    if (folder_ >= 0) flock(folder_, LOCK_UN), close(folder_);
  }

 private:
  const int folder_ = open("/proc/self", O_RDONLY | O_CLOEXEC);
};

constexpr char kForked[] = "OpenCL was started before this process was forked; fork first, or start a new program";

// Whether `status` is success. If not, reports which function gave it.
inline bool succeeded(int32_t status, const char* function, Report& report) {
  if (status == 0) return true;
  report.add("%s failed with OpenCL status %d", function, int(status));
  if (status == -2) report.append(" (the device is not available)");
  if (status == -4 || status == -61) report.append(" (the device has too little memory)");
  if (status == -5) report.append(" (the device is out of resources)");
  if (status == -6) report.append(" (the host is out of memory)");
  return false;
}

// Its status is not looked at: nothing could be done about it.
inline void release(int32_t (*function)(Handle), Handle& handle) {
  if (handle) function(handle);
  handle = nullptr;
}

}  // namespace opencl
}  // namespace
}  // namespace nnc
