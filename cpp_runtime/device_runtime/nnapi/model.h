// A model as the caller describes it.
#pragma once

#include "nnapi/memory.h"
#include "nnapi/signature.h"

struct ANeuralNetworksModel : nnc::rt::nnapi::Counted {
  ~ANeuralNetworksModel();

  nnc::rt::nnapi::State state = nnc::rt::nnapi::State::kOpen;
  nnc::rt::Heap heap;
  nnc::rt::List<nnc::rt::nnapi::Operand> operands;
  nnc::rt::List<nnc::rt::nnapi::Operation> operations;
  nnc::rt::Span<const uint32_t> inputs, outputs;
  nnc::rt::List<const ANeuralNetworksMemory*> memories;
  nnc::rt::List<uint32_t> order;  // Once it is finished: the operations that the outputs need, each after its inputs'.
};

namespace nnc::rt::nnapi {

// Checks the graph, orders its operations, and finds the parameters and the optional operands.
bool analyze(ANeuralNetworksModel& model, Error& error);

}  // namespace nnc::rt::nnapi
