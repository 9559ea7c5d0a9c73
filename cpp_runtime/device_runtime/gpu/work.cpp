#include "gpu/work.h"

#include "gpu/kernels.h"

namespace nnc::rt::gpu {

// Until the next command has ended.
void Work::keep_alive(const Tensor& tensor) {
  Lifetime*& twin = twins_[tensor.index];
  if (!twin) *(twin = &lifetimes_[tensor.index]) = {int(commands.size), 0, tensor.bytes()};
  twin->last = int(commands.size);
}

bool Work::add_layer(const Layer& layer, int number, bool is_needed_on_host, Heap& heap) {
  const auto transfer = [&](Command::Kind kind, Tensor& tensor) {
    return keep_alive(tensor), commands.add({kind, number, &tensor}, heap, error_);
  };
  if (!each_operand(layer, [&](Tensor& x) { return twins_[x.index] || transfer(Command::kUpload, x); })) return false;
  if (layer.is_view) twins_[layer.output().index] = twins_[layer.input().index];
  size_t launch = code.launches.size;
  if (!write_launches(layer, code)) return false;
  for (; launch < code.launches.size; ++launch) {
    for (const Code::Argument& argument : code.launches[launch].arguments) {
      if (argument.buffer == 0) keep_alive(*argument.tensor);
    }
    if (!commands.add({Command::kLaunch, number, nullptr, launch}, heap, error_)) return false;
  }
  return !is_needed_on_host || transfer(Command::kDownload, layer.output());
}

bool Work::write(const Program& program, const Schedule& schedule, Heap& heap) {
  lifetimes_ = heap_.array<Lifetime>(program.tensors.size, error_);
  twins_ = heap_.array<Lifetime*>(program.tensors.size, error_);
  const Span<bool> on_host = heap_.array<bool>(program.tensors.size, error_);
  if (!lifetimes_.data || !twins_.data || !on_host.data) return false;
  for (const Tensor* output : program.outputs) on_host[output->index] = true;
  for (const int number : schedule.order) {
    if (!schedule.on_gpu[number])
      each_operand(*program.layers[number], [&](Tensor& x) { return on_host[x.index] = true; });
  }
  for (const int number : schedule.order) {
    const Layer& layer = *program.layers[number];
    if (schedule.on_gpu[number] && !add_layer(layer, number, on_host[layer.output().index], heap)) return false;
  }
  if (!plan_arena(lifetimes_, arena_bytes, error_)) return false;
  if (arena_bytes > UINT32_MAX) {  // Kernels count elements in 32 bits, with a sign.
    return error_.device("the tensors on the OpenCL device would take more than 4 GiB");
  }
  for (Command& command : commands) {
    if (command.host) command.where = size_t(offset_of(*command.host));
  }
  return true;
}

}  // namespace nnc::rt::gpu
