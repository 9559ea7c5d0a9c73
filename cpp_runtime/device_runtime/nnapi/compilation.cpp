#include "nnapi/compilation.h"

#include <sched.h>

#include "cpu/settings.h"
#include "nnapi/device.h"

namespace nnc::rt::nnapi {

size_t Instance::bytes(size_t k) const {
  return size_t(planned_for_[k].shape.elements()) * size_of(input(k).type.facts().element);
}

bool Instance::prepare(Span<const Argument> arguments, Error& error) {
  planned_for_ = heap_.array<Argument>(arguments.size, error);
  fed_ = heap_.array<const void*>(arguments.size, error);
  for (size_t k = 0; k < planned_for_.size; ++k) {
    Argument& kept = planned_for_[k] = arguments[k];
    if (!kept.data || !input(k).is_parameter) continue;
    kept.data = copy(static_cast<const uint8_t*>(kept.data), bytes(k), heap_, error).data;
  }
  Translation translation(model_, heap_, error);
  CpuSettings cpu;
  return !error.kind() && translation.translate(planned_for_, graph_) && plan_.infer(translated_, {}, {}, error) &&
         translation.check_shapes(plan_.tensors()) && cpu.read_environment(error) &&
         plan_.prepare({cpu.threads, cpu.reference_kernels}, error);
}

bool Instance::fits(Span<const Argument> arguments) const {
  for (size_t k = 0; k < arguments.size; ++k) {
    const Argument &given = arguments[k], &planned = planned_for_[k];
    if (!given.data != !planned.data || (given.data && given.shape != planned.shape)) return false;
    if (given.data && input(k).is_parameter && memcmp(given.data, planned.data, bytes(k)) != 0) return false;
  }
  return true;
}

bool Instance::run(Span<const Argument> arguments, void* const* outputs, Error& error) {
  size_t count = 0;
  for (size_t k = 0; k < arguments.size; ++k) {
    if (arguments[k].data && !input(k).is_parameter) fed_[count++] = arguments[k].data;
  }
  return plan_.run(fed_.data, outputs, error);
}

}  // namespace nnc::rt::nnapi

using namespace nnc::rt;
using namespace nnc::rt::nnapi;

ANeuralNetworksCompilation::ANeuralNetworksCompilation(const ANeuralNetworksModel& finished, bool for_device)
    : model(*retain(&finished)), is_for_device(for_device) {}

ANeuralNetworksCompilation::~ANeuralNetworksCompilation() {
  recover_from_fork();
  while (idle_count_) destroy(take_idle(0));
  release(&model);
}

// The parent's other threads will never give back their instances or the mutex. If one held that, the list may be torn.
void ANeuralNetworksCompilation::recover_from_fork() {
  const pid_t self = getpid();
  for (pid_t seen; (seen = __atomic_load_n(&process_, __ATOMIC_ACQUIRE)) != self; sched_yield()) {
    if (seen == -self ||
        !__atomic_compare_exchange_n(&process_, &seen, -self, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
      continue;
    if (pthread_mutex_trylock(&mutex_) != 0) idle_count_ = 0;
    borrowed_count_ = 0;
    pthread_mutex_init(&mutex_, nullptr), pthread_cond_init(&given_back_, nullptr);
    __atomic_store_n(&process_, self, __ATOMIC_RELEASE);
  }
}

Instance* ANeuralNetworksCompilation::take_idle(int position) {
  Instance* const taken = idle_[position];
  for (--idle_count_; position < idle_count_; ++position) idle_[position] = idle_[position + 1];
  return taken;
}

Instance* ANeuralNetworksCompilation::borrow(Span<const Argument> arguments, Error& error) {
  Instance *found = nullptr, *evicted = nullptr;
  recover_from_fork();
  pthread_mutex_lock(&mutex_);
  while (borrowed_count_ == kMostInstances) pthread_cond_wait(&given_back_, &mutex_);
  for (int position = idle_count_; !found && position-- > 0;) {
    if (idle_[position]->fits(arguments)) found = take_idle(position);
  }
  if (++borrowed_count_ + idle_count_ > kMostInstances) evicted = take_idle(0);
  pthread_mutex_unlock(&mutex_);
  destroy(evicted);
  if (found) return found;

  Instance* const made = create<Instance>(error, model);
  if (made && made->prepare(arguments, error)) return made;
  destroy(made);
  give_back(nullptr);
  return nullptr;
}

void ANeuralNetworksCompilation::give_back(Instance* instance) {
  pthread_mutex_lock(&mutex_);
  --borrowed_count_;
  if (instance) idle_[idle_count_++] = instance;
  pthread_cond_signal(&given_back_);
  pthread_mutex_unlock(&mutex_);
}

namespace {

int create_compilation(const ANeuralNetworksModel& model, bool for_device, ANeuralNetworksCompilation*& compilation) {
  if (const int status = check_finished(model.state, "model")) return status;
  return create_as(compilation, model, for_device);
}

int check_open(const ANeuralNetworksCompilation& compilation, const char* function) {
  if (compilation.state == State::kOpen) return ANEURALNETWORKS_NO_ERROR;
  return fail(ANEURALNETWORKS_BAD_STATE, "%s: the compilation is finished", function);
}

// Unless it takes an execution to say what to plan for.
bool plan_ahead(ANeuralNetworksCompilation& compilation, Error& error) {
  const ANeuralNetworksModel& model = compilation.model;
  Heap heap;
  const Span<Argument> arguments = heap.array<Argument>(model.inputs.size, error);
  if (!arguments.data) return false;
  for (size_t k = 0; k < arguments.size; ++k) {
    const Operand& input = model.operands[model.inputs[k]];
    if (input.is_parameter || input.is_optional || !input.type.has_known_shape()) return true;
    arguments[k] = {input.type.shape, &input};  // Any address says that it is given.
  }
  Instance* const instance = compilation.borrow(arguments, error);
  if (instance) compilation.give_back(instance);
  return instance;
}

}  // namespace

int ANeuralNetworksCompilation_create(ANeuralNetworksModel* model, ANeuralNetworksCompilation** compilation) {
  if (!model || !compilation) return null_argument(__func__);
  *compilation = nullptr;
  return create_compilation(*model, false, *compilation);
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel* model,
                                                const ANeuralNetworksDevice* const* devices, uint32_t numDevices,
                                                ANeuralNetworksCompilation** compilation) {
  if (!model || !devices || !compilation) return null_argument(__func__);
  *compilation = nullptr;
  const int status = check_devices({devices, numDevices}, __func__);
  return status ? status : create_compilation(*model, true, *compilation);
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation* compilation) { release(compilation); }

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation* compilation, int32_t preference) {
  if (!compilation) return null_argument(__func__);
  if (const int status = check_open(*compilation, __func__)) return status;
  if (uint32_t(preference) <= ANEURALNETWORKS_PREFER_SUSTAINED_SPEED) return ANEURALNETWORKS_NO_ERROR;
  return fail(ANEURALNETWORKS_BAD_DATA, "%d is not a PreferenceCode", preference);
}

int ANeuralNetworksCompilation_setCaching(ANeuralNetworksCompilation* compilation, const char* cacheDir,
                                          const uint8_t* token) {
  return compilation && cacheDir && token ? check_open(*compilation, __func__) : null_argument(__func__);
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation* compilation) {
  if (!compilation) return null_argument(__func__);
  if (const int status = check_open(*compilation, __func__)) return status;
  Error error;
  compilation->state = plan_ahead(*compilation, error) ? State::kFinished : State::kFailed;
  return compilation->state == State::kFinished ? ANEURALNETWORKS_NO_ERROR : fail(ANEURALNETWORKS_BAD_DATA, error);
}
