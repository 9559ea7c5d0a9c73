// One graph of a plan, on its way from nodes to steps.
#pragma once

#include "plan/step.h"

namespace nnc::rt {

struct Binding;
struct Offload;

// A resource variable, which all graphs know by its name.
struct Resource {
  const char* container;
  const char* name;
  Tensor* value;  // Null until an assignment shows its type and shape.
};

// What the programs of one plan have in common.
struct Shared {
  Heap heap;
  const Model* model = nullptr;
  Span<const CustomOperator> customs;
  bool reference_kernels = false;
  uint64_t scratch_bytes = 0;  // The most that a step needs.
  List<Tensor*> variables;
  List<Resource> resources;
  List<bool*> once_flags;   // Each says that a CALL_ONCE has run.
  int depth = 0;            // Of the graph that is being inferred.
  size_t entries_left = 0;  // How many more tensors and layers it may have.
};

struct Program {
  explicit Program(Shared& common) : shared(common) {}

  Shared& shared;
  Span<Tensor> tensors;
  Span<Tensor*> inputs, outputs;
  List<Layer*> layers;  // Only those that are left to run.
  List<Step*> steps;
  uint64_t arena_bytes = 0;
  Span<Tensor> ports;  // For each output, the caller's buffer.

  void set_input(size_t k, const void* data) {
    if (!inputs[k]->is_constant()) inputs[k]->memory = const_cast<void*>(data);
  }
  void set_output(size_t k, void* data) { ports[k].memory = data; }
  bool run(Workers& workers, Error& error) const;
};

// The stages, in their order.
Program* infer_program(Shared& shared, int graph, Span<const Binding> bindings, Error& error);
bool prepare_program(Program& program, Offload* offload, Error& error);  // All of those below.
bool fuse_epilogues(Program& program, Error& error);
bool add_cpu_step(Program& program, Layer& layer, Error& error);  // A view needs none, and adds none.
bool place_tensors(Program& program, Error& error);

// Fills a stored tensor's memory with what it starts as.
void restore(Tensor& stored);

// Says in which layer the error arose, and returns false.
bool blame(const Layer& layer, Error& error);

}  // namespace nnc::rt
