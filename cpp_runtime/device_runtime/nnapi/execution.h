// One run of a compilation.
#pragma once

#include "nnapi/compilation.h"

namespace nnc::rt::nnapi {

// The caller's buffer for an input or an output.
struct Port {
  bool is_set = false;
  OperandType type;  // With the dimensions that the caller has filled in; after the run, with an output's own.
  void* data = nullptr;
  size_t length = 0;
  const ANeuralNetworksMemory* memory = nullptr;

  bool is_too_small() const { return data && length < type.bytes(); }
};

}  // namespace nnc::rt::nnapi

struct ANeuralNetworksExecution : nnc::rt::nnapi::Counted {
  enum Stage { kPreparing, kComputing, kDone };

  explicit ANeuralNetworksExecution(ANeuralNetworksCompilation& finished)
      : compilation(*nnc::rt::nnapi::retain(&finished)) {}
  ~ANeuralNetworksExecution();

  int stage() const { return __atomic_load_n(&stage_, __ATOMIC_ACQUIRE); }
  // False if it is not at `from`.
  bool advance(int from, int to) {
    return __atomic_compare_exchange_n(&stage_, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  }

  ANeuralNetworksCompilation& compilation;
  nnc::rt::Heap heap;
  nnc::rt::Span<nnc::rt::nnapi::Port> inputs, outputs;
  bool measures = false;

  // When it is done.
  int result = ANEURALNETWORKS_NO_ERROR;
  uint64_t durations[2] = {};  // By DurationCode.

 private:
  int stage_ = kPreparing;
};
