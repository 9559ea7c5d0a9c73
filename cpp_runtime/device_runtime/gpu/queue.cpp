#include "gpu/queue.h"

#include "opencl/device.h"

namespace nnc::rt::gpu {
namespace {

constexpr size_t kFewestCommands = 2;  // Room for a round trip, to time transfers with.

struct State {
  explicit State(const opencl::Plan& tables) : plan(tables) {}

  opencl::Plan plan;
  opencl::Device device;
};

opencl::Device& device_of(void* state) { return static_cast<State*>(state)->device; }

template <class Action>
bool reporting(Error& error, Action action) {
  char message[1024];
  message[0] = 0;
  Report report(message, sizeof message);
  return action(report) || error.device("%s", message);
}

bool list_launches(const Work& work, List<opencl::Launch>& launches, List<opencl::Argument>& arguments, Heap& heap,
                   Error& error) {
  for (const Code::Launch& each : work.code.launches) {
    const opencl::Launch launch = {heap.text(each.kernel, strlen(each.kernel), error), uint32_t(each.items),
                                   uint32_t(each.split), uint32_t(each.group), uint32_t(each.arguments.size)};
    if (!launch.kernel || !launches.add(launch, heap, error)) return false;
    for (const auto& [tensor, buffer] : each.arguments) {
      const int32_t start = !tensor  ? opencl::kWholeBuffer
                            : buffer ? 0
                                     : int32_t(work.offset_of(*tensor) / sizeof(float));
      if (!arguments.add({buffer, start}, heap, error)) return false;
    }
  }
  return true;
}

}  // namespace

bool find_device(DeviceName& name, Error& error) {
  return reporting(error, [&](Report& report) {
    opencl::Driver cl;
    opencl::Choice choice;
    static_assert(sizeof choice.name == sizeof name.chars);
    return opencl::Chooser(cl, report).choose(nullptr, choice) && strcpy(name.chars, choice.name);
  });
}

Queue::~Queue() {
  if (state_) static_cast<State*>(state_)->~State();
}

bool Queue::open(const Work& work, bool timed, Error& error) {
  const Code& code = work.code;
  List<opencl::Launch> launches;
  List<opencl::Argument> arguments;
  const Span<opencl::Buffer> buffers = heap_.array<opencl::Buffer>(1 + code.buffers.size, error);
  if (!buffers.data || !list_launches(work, launches, arguments, heap_, error)) return false;
  buffers[0].size = work.arena_bytes;
  for (size_t k = 0; k < code.buffers.size; ++k) buffers[1 + k] = {code.buffers[k].offset, code.buffers[k].size};
  const opencl::Plan plan = {{code.sources.data, code.sources.size},
                             {buffers.data, buffers.size},
                             {launches.data, launches.size},
                             {arguments.data, arguments.size},
                             larger(work.commands.size, kFewestCommands),
                             timed};
  State* const state = heap_.make<State>(error, plan);
  return (state_ = state) && reporting(error, [&](Report& report) {
           return state->device.open(&state->plan, code.weights.chars(), nullptr, nullptr, report);
         });
}

void Queue::add(const Command& command, void* host, Times* times) {
  opencl::Device& device = device_of(state_);
  int64_t* const record = times ? times->start_and_duration : nullptr;
  if (command.kind == Command::kLaunch) return device.launch(command.where, record);
  const size_t size = size_t(command.host->bytes());
  if (command.kind == Command::kUpload) return device.upload(host, command.where, size, record);
  device.download(command.where, host, size, record);
}

void Queue::flush() { device_of(state_).flush(); }

bool Queue::wait(size_t command, Error& error) { return device_of(state_).wait(command) || end_run(error); }

bool Queue::end_run(Error& error) {
  return !state_ || reporting(error, [&](Report& report) { return device_of(state_).end_run(report); });
}

}  // namespace nnc::rt::gpu
