#include "cpu/selection.h"
#include "plan/control.h"
#include "plan/plan.h"

namespace nnc::rt {
namespace {

struct ReferenceStep : Step {
  explicit ReferenceStep(const Layer& computed) { scratch_bytes = computed.scratch_bytes; }
  bool run(Workers& workers, Error& error) override { return layer->definition->run(*layer, workers.scratch(), error); }
};

Step* cpu_step(Layer& layer, Shared& shared, Error& error) {
  if (!layer.definition->run) return control_step(layer, error);
  if (!shared.reference_kernels && has_shared_kernel(layer)) return shared_kernel_step(layer, shared.heap, error);
  return shared.heap.make<ReferenceStep>(error, layer);
}

}  // namespace

bool add_cpu_step(Program& program, Layer& layer, Error& error) {
  Heap& heap = program.shared.heap;
  if (layer.is_view && layer.input().storage != Storage::kVariable) {
    Tensor* const source = layer.inputs[0];
    layer.output().base = source->base ? source->base : source;
    layer.output().offset = source->offset;
    return true;
  }
  Step* const step = cpu_step(layer, program.shared, error);
  if (!step) return blame(layer, error);
  step->layer = &layer, step->writes = layer.outputs;
  step->reads = heap.array<Tensor*>(layer.inputs.size + 1, error);
  for (size_t k = 0; k < step->reads.size; ++k)
    step->reads[k] = k < layer.inputs.size ? layer.inputs[k] : layer.residual;
  return step->reads.data && program.steps.add(step, heap, error);
}

bool prepare_program(Program& program, Offload* offload, Error& error) {
  if (!fuse_epilogues(program, error)) return false;
  if (offload) return offload->sequence(program, error) && place_tensors(program, error);
  for (Layer* layer : program.layers) {
    if (!add_cpu_step(program, *layer, error)) return false;
  }
  return place_tensors(program, error);
}

bool Program::run(Workers& workers, Error& error) const {
  for (Step* step : steps) {
    if (!step->run(workers, error)) return step->layer ? blame(*step->layer, error) : false;
  }
  return true;
}

}  // namespace nnc::rt
