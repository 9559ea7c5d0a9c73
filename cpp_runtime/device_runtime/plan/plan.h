// A model, made ready to run at one set of input shapes. Any number of plans can share a model, which must outlive
// them.
#pragma once

#include "plan/program.h"

namespace nnc::rt {

// What the caller says about an input.
struct Binding {
  Shape shape;
  const void* constant = nullptr;  // If given, it is copied, and the input is a constant of this plan.
};

// A second device. It takes the place of the step that puts every layer of the main graph on the CPU.
struct Offload {
  // Fills `program.steps` from its fused layers, in any order that respects them. The CPU's come from add_cpu_step.
  virtual bool sequence(Program& program, Error& error) = 0;
  // After a step has failed. When this returns, the device no longer touches the host's memory.
  virtual void abandon_run() = 0;
};

struct Settings {
  int threads = 1;
  bool reference_kernels = false;  // In place of the shared ones.
  Offload* offload = nullptr;
};

// Call `infer`, `prepare` and then `run`. After either of the first two fails, a plan can only be destroyed.
class Plan {
 public:
  // Verifies the model, infers shapes and computes whatever is constant. Without bindings the model's shapes hold.
  bool infer(const Model& model, Span<const Binding> bindings, Span<const CustomOperator> customs, Error& error);
  Span<Tensor*> inputs() const { return main_->inputs; }
  Span<Tensor*> outputs() const { return main_->outputs; }
  Span<const Tensor> tensors() const { return main_->tensors; }  // In the order of the main graph's.

  // Fuses epilogues, packs weights, plans the arena and starts the threads.
  bool prepare(const Settings& settings, Error& error);

  // One buffer for each input and output, of its tensor's size and aligned to its element. No output may overlap
  // another buffer. An input that is bound to a constant, or that nothing reads, is not looked at. Allocates nothing.
  bool run(const void* const* inputs, void* const* outputs, Error& error);

  // Variables go back to their start.
  void reset();

 private:
  Shared shared_;
  Program* main_ = nullptr;
  Offload* offload_ = nullptr;
  Workers workers_;
};

}  // namespace nnc::rt
