// The OpenCL device of one plan. It is opencl/device.h, as in a compiled artifact, which a header here cannot name.
#pragma once

#include "gpu/work.h"

namespace nnc::rt::gpu {

struct DeviceName {
  char chars[512] = {};
};

// The device that a queue would open.
bool find_device(DeviceName& name, Error& error);

class Queue {
 public:
  // When a command started, and how long it took. It is filled in by the `end_run` of a timed queue.
  struct Times {
    int64_t start_and_duration[2];
  };

  Queue() = default;
  Queue(const Queue&) = delete;
  ~Queue();

  // Builds the program and copies the weights, so the work need not outlive this call.
  bool open(const Work& work, bool timed, Error& error);

  // These two do not block, and a failure shows at the next of those below. `host` is a transfer's memory.
  void add(const Command& command, void* host, Times* times = nullptr);
  void flush();

  // Until a download has finished, and with it every command before it. Commands count from 0 in each run.
  bool wait(size_t command, Error& error);
  // Even after a failure, nothing is left that could touch the host's memory.
  bool end_run(Error& error);

 private:
  Heap heap_;
  void* state_ = nullptr;
};

}  // namespace nnc::rt::gpu
