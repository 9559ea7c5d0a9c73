// The words in which a generated network drives the OpenCL device. Only `wait` blocks. Offsets and sizes are in bytes.
#pragma once

#include "model/call.h"
#include "opencl/device.h"

namespace nnc {
namespace {
namespace opencl {

inline RunFrame& frame_of(void* frame) { return *static_cast<RunFrame*>(frame); }
inline Device& device_of(void* frame) { return *static_cast<Device*>(frame_of(frame).device); }
inline bool is_open(void* frame) { return frame_of(frame).device; }

// Where a profiling build records this call.
inline int64_t* take_times(void* frame) {
  int64_t* times = frame_of(frame).times;
  frame_of(frame).times = frame_of(frame).times_after(1);
  return times;
}

// `index` counts the plan's launches.
__attribute__((noinline)) inline void launch(void* frame, size_t index) {
  device_of(frame).launch(index, take_times(frame));
}

__attribute__((noinline)) inline void upload(void* frame, calls::Place from, size_t to, size_t size) {
  device_of(frame).upload(calls::address(frame_of(frame), from), to, size, take_times(frame));
}

__attribute__((noinline)) inline void download(void* frame, size_t from, calls::Place to, size_t size) {
  device_of(frame).download(from, calls::address(frame_of(frame), to), size, take_times(frame));
}

inline void flush(void* frame) { device_of(frame).flush(); }

// `command` counts launches and transfers. False if the device has failed.
__attribute__((noinline)) inline bool wait(void* frame, size_t command) {
#ifdef NNC_PROFILING
  const calls::Stopwatch stopwatch(frame_of(frame));
#endif
  return device_of(frame).wait(command);
}

}  // namespace opencl
}  // namespace
}  // namespace nnc
