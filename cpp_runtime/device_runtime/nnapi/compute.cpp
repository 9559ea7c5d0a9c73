// The three ways to compute an execution: directly, in a burst, and on a thread of its own.
#include <time.h>

#include "nnapi/execution.h"

using namespace nnc::rt;
using namespace nnc::rt::nnapi;

struct ANeuralNetworksBurst {
  explicit ANeuralNetworksBurst(const ANeuralNetworksCompilation* finished) : compilation(retain(finished)) {}
  ~ANeuralNetworksBurst() { release(compilation); }

  const ANeuralNetworksCompilation* compilation;
  bool is_in_use = false;
};

struct ANeuralNetworksEvent {
  explicit ANeuralNetworksEvent(ANeuralNetworksExecution* awaited) : execution(retain(awaited)) {}
  ~ANeuralNetworksEvent() { release(execution); }

  ANeuralNetworksExecution* execution;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // Several threads may wait, but only one may join.
  const pid_t process = getpid();
  pthread_t thread = {};
  bool has_thread = false;
};

namespace {

uint64_t nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return uint64_t(now.tv_sec) * 1000000000 + uint64_t(now.tv_nsec);
}

bool is_aligned(const Port& port) {
  return reinterpret_cast<uintptr_t>(port.data) % size_of(port.type.facts().element) == 0;
}

bool overlaps_another(const Port& port, Span<const Port> others) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(port.data);
  for (const Port& other : others) {
    const uintptr_t other_start = reinterpret_cast<uintptr_t>(other.data);
    if (&other != &port && start < other_start + other.length && other_start < start + port.length) return true;
  }
  return false;
}

// An input that is not aligned is copied.
Span<const Argument> gather_arguments(Span<const Port> inputs, Heap& staging, Error& error) {
  const Span<Argument> arguments = staging.array<Argument>(inputs.size, error);
  for (size_t k = 0; k < arguments.size; ++k) {
    arguments[k] = {inputs[k].type.shape, inputs[k].data};
    if (is_aligned(inputs[k])) continue;
    void* const aligned = staging.bytes(inputs[k].length, error);
    if (!aligned) return {};
    arguments[k].data = memcpy(aligned, inputs[k].data, inputs[k].length);
  }
  return arguments;
}

// Every output learns its shape, even if one is too small.
int settle_outputs(Span<Port> outputs, const Instance& instance) {
  int status = ANEURALNETWORKS_NO_ERROR;
  for (size_t k = 0; k < outputs.size; ++k) {
    Port& port = outputs[k];
    const Shape& shape = instance.output(k).shape;
    if (!port.type.allows(shape)) {
      return fail(ANEURALNETWORKS_OP_FAILED, "output %zu was set as %s, but comes out as %s", k,
                  port.type.shape.text().chars, shape.text().chars);
    }
    port.type.shape = shape;
    if (!port.is_too_small()) continue;
    status = fail(ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE, "output %zu comes out as %s, which is more than %zu bytes",
                  k, shape.text().chars, port.length);
  }
  return status;
}

// An output that is discarded, is not aligned or overlaps another buffer is computed elsewhere.
bool run(ANeuralNetworksExecution& execution, Instance& instance, Span<const Argument> arguments, Heap& staging,
         Error& error) {
  const Span<const Port> ports = execution.outputs;
  const Span<void*> buffers = staging.array<void*>(ports.size, error);
  for (size_t k = 0; k < buffers.size; ++k) {
    const Port& port = ports[k];
    const bool is_usable =
        port.data && is_aligned(port) && !overlaps_another(port, execution.inputs) && !overlaps_another(port, ports);
    buffers[k] = is_usable ? port.data : staging.bytes(port.type.bytes(), error);
  }
  const uint64_t start = nanoseconds();
  if (error.kind() || !instance.run(arguments, buffers.data, error)) return false;
  execution.durations[ANEURALNETWORKS_DURATION_ON_HARDWARE] = nanoseconds() - start;
  for (size_t k = 0; k < ports.size; ++k) {
    if (ports[k].data && ports[k].data != buffers[k]) copy_bytes(ports[k].data, buffers[k], ports[k].type.bytes());
  }
  return true;
}

int borrow_and_run(ANeuralNetworksExecution& execution) {
  Error error;
  Heap staging;
  const Span<const Argument> arguments = gather_arguments(execution.inputs, staging, error);
  Instance* const instance = arguments.data ? execution.compilation.borrow(arguments, error) : nullptr;
  if (!instance) return fail(ANEURALNETWORKS_OP_FAILED, error);
  int status = settle_outputs(execution.outputs, *instance);
  if (!status && !run(execution, *instance, arguments, staging, error)) status = fail(ANEURALNETWORKS_OP_FAILED, error);
  execution.compilation.give_back(instance);
  return status;
}

int compute(ANeuralNetworksExecution& execution) {
  const uint64_t start = nanoseconds();
  const int status = execution.result = borrow_and_run(execution);
  execution.durations[ANEURALNETWORKS_DURATION_IN_DRIVER] = nanoseconds() - start;
  execution.advance(ANeuralNetworksExecution::kComputing, ANeuralNetworksExecution::kDone);
  return status;
}

int check_set(Span<const Port> ports, const char* kind) {
  for (size_t k = 0; k < ports.size; ++k) {
    if (!ports[k].is_set) return fail(ANEURALNETWORKS_BAD_DATA, "%s %zu has not been set", kind, k);
  }
  return ANEURALNETWORKS_NO_ERROR;
}

int begin(ANeuralNetworksExecution& execution) {
  if (const int status = check_set(execution.inputs, "input")) return status;
  if (const int status = check_set(execution.outputs, "output")) return status;
  if (execution.advance(ANeuralNetworksExecution::kPreparing, ANeuralNetworksExecution::kComputing)) {
    return ANEURALNETWORKS_NO_ERROR;
  }
  return fail(ANEURALNETWORKS_BAD_STATE, "an execution computes only once; create another");
}

void* compute_on_thread(void* execution) {
  compute(*static_cast<ANeuralNetworksExecution*>(execution));
  return nullptr;
}

}  // namespace

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) {
  if (!execution) return null_argument(__func__);
  const int status = begin(*execution);
  return status ? status : compute(*execution);
}

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksBurst** burst) {
  if (!compilation || !burst) return null_argument(__func__);
  *burst = nullptr;
  const int status = check_finished(compilation->state, "compilation");
  return status ? status : create_as(*burst, compilation);
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { destroy(burst); }

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution, ANeuralNetworksBurst* burst) {
  if (!execution || !burst) return null_argument(__func__);
  if (burst->compilation != &execution->compilation) {
    return fail(ANEURALNETWORKS_BAD_DATA, "the burst and the execution are of different compilations");
  }
  if (__atomic_exchange_n(&burst->is_in_use, true, __ATOMIC_ACQUIRE)) {
    return fail(ANEURALNETWORKS_BAD_STATE, "the burst is running another execution");
  }
  const int status = ANeuralNetworksExecution_compute(execution);
  __atomic_store_n(&burst->is_in_use, false, __ATOMIC_RELEASE);
  return status;
}

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution, ANeuralNetworksEvent** event) {
  if (!execution || !event) return null_argument(__func__);
  *event = nullptr;
  ANeuralNetworksEvent* made;
  if (const int status = create_as(made, execution)) return status;
  if (const int status = begin(*execution)) return destroy(made), status;
  made->has_thread = pthread_create(&made->thread, nullptr, compute_on_thread, execution) == 0;
  if (!made->has_thread) compute(*execution);
  *event = made;
  return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  if (!event) return null_argument(__func__);
  if (event->process != getpid()) {
    if (event->execution->stage() == ANeuralNetworksExecution::kDone) return event->execution->result;
    return fail(ANEURALNETWORKS_OP_FAILED, "the execution was started before this process was forked; create another");
  }
  pthread_mutex_lock(&event->mutex);
  if (event->has_thread) pthread_join(event->thread, nullptr);
  event->has_thread = false;
  pthread_mutex_unlock(&event->mutex);
  return event->execution->result;
}

void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) {
  if (event && event->process == getpid()) ANeuralNetworksEvent_wait(event);
  destroy(event);
}
