// One instance's OpenCL device: its buffers, its kernels with their arguments set, and one queue that runs in order.
#pragma once

#include "opencl/program.h"

namespace nnc {
namespace {
namespace opencl {

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  ~Device() { close(); }

  // `wanted` and `cache_folder` may be null. On failure the device stays closed.
  bool open(const Plan* plan, const char* weights, const char* wanted, const char* cache_folder, Report& report) {
    plan_ = plan;
    const bool ready = allocate_tables(report) && Chooser(cl_, report).choose(wanted, choice_) && connect(report) &&
                       ProgramBuilder(cl_, choice_, context_, *plan, program_, kernels_).build(cache_folder, report) &&
                       create_buffers(weights, report) && prepare_launches(report);
    if (!ready) close();
    return ready;
  }

  // Null unless it is open.
  const char* name() const { return queue_ ? choice_.name : nullptr; }

  // These three only queue a command. After a failure they do nothing, and the next `wait` returns false.
  // `times` is where a timed plan records the command's start and duration.
  void launch(size_t index, int64_t* times) {
    if (!is_usable()) return;
    const Launch& launch = plan_->launches.data[index];
    const size_t group[] = {groups_[index], launch.split};
    const size_t range[] = {(launch.items + group[0] - 1) / group[0] * group[0], launch.split};
    Handle* event = begin_command(times, false);
    check(cl_.EnqueueNDRangeKernel(queue_, kernels_[index], 2, nullptr, range, group, 0, nullptr, event),
          launch.kernel);
  }

  void upload(const void* from, size_t to, size_t size, int64_t* times) {
    if (!is_usable()) return;
    Handle* event = begin_command(times, false);
    check(cl_.EnqueueWriteBuffer(queue_, buffers_[0], false, to, size, from, 0, nullptr, event), "an upload");
  }

  void download(size_t from, void* to, size_t size, int64_t* times) {
    if (!is_usable()) return;
    Handle* event = begin_command(times, true);
    check(cl_.EnqueueReadBuffer(queue_, buffers_[0], false, from, size, to, 0, nullptr, event), "a download");
    flush();  // A driver may finish the commands of one batch all at once.
  }

  // Makes the device start on what is queued.
  void flush() {
    if (is_usable()) check(cl_.Flush(queue_), "clFlush");
  }

  // Until a download has finished, and with it every command before it. Commands count from 0 in each run.
  bool wait(size_t command) {
    if (!is_usable()) return false;
    check(cl_.WaitForEvents(1, &commands_[command].event), "waiting for the device");
    if (!status_) finished_ = command + 1;
    return !status_;
  }

  // Even after a failure, nothing is left that could touch the caller's memory. Returns whether all went well.
  bool end_run(Report& report) {
    if (queue_ && fork_.is_child()) return report.add("%s", kForked), false;
    if (finished_ < queued_) check(cl_.Finish(queue_), "clFinish");
    for (size_t k = 0; k < queued_; ++k) {
      if (plan_->timed && !status_) record_time(commands_[k]);
      release(cl_.ReleaseEvent, commands_[k].event);
    }
    const int32_t status = status_;
    queued_ = finished_ = 0;
    status_ = 0;
    return succeeded(status, failed_, report);
  }

 private:
  struct Command {
    Handle event;
    int64_t* times;
  };

  bool is_usable() const { return !status_ && !fork_.is_child(); }

  bool allocate_tables(Report& report) {
    const auto allocate = [](auto*& table, size_t count) {
      return table = static_cast<decltype(+table)>(calloc(count, sizeof *table));
    };
    if (allocate(buffers_, plan_->buffers.size) && allocate(kernels_, plan_->launches.size) &&
        allocate(groups_, plan_->launches.size) && allocate(commands_, plan_->commands)) {
      return true;
    }
    report.add("cannot allocate the tables of the OpenCL device");
    return false;
  }

  bool connect(Report& report) {
    const intptr_t properties[] = {kContextPlatform, reinterpret_cast<intptr_t>(choice_.platform), 0};
    int32_t status;
    context_ = cl_.CreateContext(properties, 1, &choice_.device, nullptr, nullptr, &status);
    if (!succeeded(status, "clCreateContext", report)) return false;
    queue_ = cl_.CreateCommandQueue(context_, choice_.device, plan_->timed ? kProfilingQueue : 0, &status);
    return succeeded(status, "clCreateCommandQueue", report);
  }

  bool create_buffers(const char* weights, Report& report) {
    for (size_t k = 0; k < plan_->buffers.size; ++k) {
      const Buffer& buffer = plan_->buffers.data[k];
      int32_t status;
      buffers_[k] = cl_.CreateBuffer(context_, k ? kReadOnly | kCopyHostMemory : kReadWrite, size_t(buffer.size),
                                     k ? weights + buffer.offset : nullptr, &status);
      if (!succeeded(status, "clCreateBuffer", report)) return false;
    }
    return true;
  }

  bool prepare_launches(Report& report) {
    size_t most_items[8];
    const int32_t status = cl_.GetDeviceInfo(choice_.device, kDeviceItemSizes, sizeof most_items, most_items, nullptr);
    if (!succeeded(status, "clGetDeviceInfo", report)) return false;
    const Argument* arguments = plan_->arguments.data;
    for (size_t k = 0; k < plan_->launches.size; arguments += plan_->launches.data[k++].arguments) {
      if (!set_arguments(k, arguments, report) || !fit_group(k, most_items, report)) return false;
    }
    return true;
  }

  bool set_arguments(size_t index, const Argument* arguments, Report& report) {
    int32_t status = 0;
    for (uint32_t k = 0, position = 0; !status && k < plan_->launches.data[index].arguments; ++k) {
      status = cl_.SetKernelArg(kernels_[index], position++, sizeof(Handle), &buffers_[arguments[k].buffer]);
      if (status || arguments[k].start == kWholeBuffer) continue;
      status = cl_.SetKernelArg(kernels_[index], position++, sizeof(int32_t), &arguments[k].start);
    }
    return succeeded(status, "clSetKernelArg", report);
  }

  // A kernel's limit depends on the registers that the driver gave it.
  bool fit_group(size_t index, const size_t* most_items, Report& report) {
    const Launch& launch = plan_->launches.data[index];
    size_t most;
    const int32_t status =
        cl_.GetKernelWorkGroupInfo(kernels_[index], choice_.device, kKernelGroupSize, sizeof most, &most, nullptr);
    if (!succeeded(status, "clGetKernelWorkGroupInfo", report)) return false;
    size_t& group = groups_[index] = launch.group;
    while (group * launch.split > most || group > most_items[0]) group /= 2;
    if (group && launch.split <= most_items[1]) return true;
    report.add("%s cannot run %s in work groups of %u", choice_.name, launch.kernel, unsigned(launch.split));
    return false;
  }

  Handle* begin_command(int64_t* times, bool awaited) {
    Command& command = commands_[queued_++] = {nullptr, times};
    if (plan_->timed) times[0] = nanoseconds();
    return awaited || plan_->timed ? &command.event : nullptr;
  }

  // The device has its own clock. The moment of queueing is known on both.
  void record_time(const Command& command) {
    const auto time_of = [&](uint32_t what) {
      int64_t time = 0;
      check(cl_.GetEventProfilingInfo(command.event, what, sizeof time, &time, nullptr), "clGetEventProfilingInfo");
      return time;
    };
    const int64_t started = time_of(kStartedAt);
    command.times[0] += started - time_of(kQueuedAt);
    command.times[1] = time_of(kEndedAt) - started;
  }

  void check(int32_t status, const char* what) {
    if (status && !status_) status_ = status, failed_ = what;
  }

  void release_objects() {
    for (size_t k = 0; kernels_ && k < plan_->launches.size; ++k) release(cl_.ReleaseKernel, kernels_[k]);
    for (size_t k = 0; buffers_ && k < plan_->buffers.size; ++k) release(cl_.ReleaseMemObject, buffers_[k]);
    release(cl_.ReleaseProgram, program_);
    release(cl_.ReleaseCommandQueue, queue_);
    release(cl_.ReleaseContext, context_);
  }

  void close() {
    if (!fork_.is_child()) release_objects();
    free(buffers_), free(kernels_), free(groups_), free(commands_);
    buffers_ = kernels_ = nullptr, groups_ = nullptr, commands_ = nullptr;
  }

  ForkDetector fork_;  // A child must not call the driver, not even to release what it holds.
  Driver cl_ = {};
  Choice choice_ = {};
  const Plan* plan_ = nullptr;
  Handle context_ = nullptr, queue_ = nullptr, program_ = nullptr;
  Handle* buffers_ = nullptr;
  Handle* kernels_ = nullptr;  // For each launch, as are the groups.
  size_t* groups_ = nullptr;
  Command* commands_ = nullptr;
  size_t queued_ = 0, finished_ = 0;
  int32_t status_ = 0;  // The run's first failure.
  const char* failed_ = "";
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
