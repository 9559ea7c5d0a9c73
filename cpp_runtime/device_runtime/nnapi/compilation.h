// A model's plans. An execution borrows the one that fits its inputs.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include "nnapi/translation.h"
#include "plan/plan.h"

namespace nnc::rt::nnapi {

// A model, planned for some shapes of its inputs and some values of its parameters.
class Instance {
 public:
  explicit Instance(const ANeuralNetworksModel& model) : model_(model) {}

  bool prepare(Span<const Argument> arguments, Error& error);
  bool fits(Span<const Argument> arguments) const;
  const Tensor& output(size_t k) const { return *plan_.outputs()[k]; }

  // The buffers are as a plan needs them.
  bool run(Span<const Argument> arguments, void* const* outputs, Error& error);

 private:
  const Operand& input(size_t k) const { return model_.operands[model_.inputs[k]]; }
  size_t bytes(size_t k) const;

  const ANeuralNetworksModel& model_;
  Heap heap_;
  Span<Argument> planned_for_;  // With copies of the parameters. Of other data it only counts whether it is null.
  Span<const void*> fed_;
  Graph graph_;
  Model translated_ = {{&graph_, 1}};
  Plan plan_;
};

}  // namespace nnc::rt::nnapi

struct ANeuralNetworksCompilation : nnc::rt::nnapi::Counted {
  using Instance = nnc::rt::nnapi::Instance;

  ANeuralNetworksCompilation(const ANeuralNetworksModel& finished, bool for_device);
  ~ANeuralNetworksCompilation();

  // Gives an idle instance that fits, or makes one. It waits only if as many are running as are ever kept.
  Instance* borrow(nnc::rt::Span<const nnc::rt::nnapi::Argument> arguments, nnc::rt::Error& error);
  void give_back(Instance* instance);

  const ANeuralNetworksModel& model;
  const bool is_for_device;
  nnc::rt::nnapi::State state = nnc::rt::nnapi::State::kOpen;

 private:
  static constexpr int kMostInstances = 4;  // Each has its own arena, packed weights and threads.

  pid_t process_ = getpid();  // Whose threads the rest describes; negative while a child takes it over.
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t given_back_ = PTHREAD_COND_INITIALIZER;
  Instance* idle_[kMostInstances] = {};  // The most recently used comes last.
  int idle_count_ = 0, borrowed_count_ = 0;

  void recover_from_fork();
  Instance* take_idle(int position);
};
