// The host queues every command as soon as it may, and computes while the device works through them. A wait reads
// the host's side of each transfer that it ends, so the arena keeps that memory for as long as the device may touch it.
#include "gpu/steps.h"

namespace nnc::rt::gpu {
namespace {

struct Submit : Step {
  Queue& queue;
  Span<const Command> commands;

  Submit(Queue& device, Span<const Command> batch) : queue(device), commands(batch) {}
  bool run(Workers&, Error&) override {
    for (const Command& command : commands) queue.add(command, command.host ? command.host->data() : nullptr);
    return queue.flush(), true;
  }
};

struct Wait : Step {
  static constexpr size_t kAll = SIZE_MAX;

  Queue& queue;
  size_t download;

  Wait(Queue& device, size_t command) : queue(device), download(command) {}
  bool run(Workers&, Error& error) override {
    return download == kAll ? queue.end_run(error) : queue.wait(download, error);
  }
};

// The host's side of the transfers among these commands becomes the step's.
bool add_step(Program& program, Step* step, Span<const Command> commands, bool starts_them, Error& error) {
  Heap& heap = program.shared.heap;
  List<Tensor*> reads, writes;
  for (const Command& command : commands) {
    List<Tensor*>& list = starts_them && command.kind == Command::kDownload ? writes : reads;
    if (command.host && !list.add(command.host, heap, error)) return false;
  }
  if (!step) return false;
  step->reads = reads, step->writes = writes;
  return program.steps.add(step, heap, error);
}

}  // namespace

bool interleave(Program& program, const Schedule& schedule, Span<const Command> commands, Queue& queue, Error& error) {
  struct Arrival {
    bool is_pending;  // A layer on the CPU has yet to write it.
    size_t after;     // It is on the host when so many commands have ended.
  };
  Heap &heap = program.shared.heap, temporary;
  const Span<Arrival> arrivals = temporary.array<Arrival>(program.tensors.size, error);
  if (!arrivals.data) return false;
  for (const int number : schedule.order) {
    for (const Tensor* output : program.layers[number]->outputs) {
      arrivals[output->index].is_pending = !schedule.on_gpu[number];
    }
  }
  size_t queued = 0, ended = 0;
  const auto submit = [&] {
    const size_t first = queued;
    for (; queued < commands.size; ++queued) {
      const Command& command = commands[queued];
      if (command.kind == Command::kUpload && arrivals[command.host->index].is_pending) break;
      if (command.kind == Command::kDownload) arrivals[command.host->index].after = queued + 1;
    }
    const Span<const Command> batch = {commands.data + first, queued - first};
    return batch.empty() || add_step(program, heap.make<Submit>(error, queue, batch), batch, true, error);
  };
  const auto wait = [&](size_t until, size_t download) {
    const Span<const Command> batch = {commands.data + ended, until - ended};
    ended = until;
    return add_step(program, heap.make<Wait>(error, queue, download), batch, false, error);
  };
  for (const int number : schedule.order) {
    if (schedule.on_gpu[number]) continue;
    if (!submit()) return false;
    Layer& layer = *program.layers[number];
    size_t needed = 0;
    each_operand(layer, [&](Tensor& x) { return needed = larger(needed, arrivals[x.index].after), true; });
    if ((needed > ended && !wait(needed, needed - 1)) || !add_cpu_step(program, layer, error)) return false;
    for (const Tensor* output : layer.outputs) arrivals[output->index].is_pending = false;
  }
  return commands.empty() || (submit() && wait(queued, Wait::kAll));
}

}  // namespace nnc::rt::gpu
