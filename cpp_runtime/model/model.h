// An instance of a compiled model: what is behind the C API. `Api` is the generated description of one model.
#pragma once

#include "model/frame.h"
#include "model/halves.h"
#include "model/options.h"
#include "model/ports.h"
#include "model/report.h"
#include "model/sizes.h"
#include "model/state.h"
#include "model/weights.h"
#include "threads/thread_pool.h"

namespace nnc {
namespace {

// For failures that have no instance to hold them.
NNC_THREAD_LOCAL char thread_error[1024];

// In place of opencl::Device, in a library that computes only on the CPU.
struct NoDevice {
  bool open(const void*, const char*, const char*, const char*, Report&) { return true; }
  const char* name() const { return nullptr; }
  bool end_run(Report&) { return true; }
};

template <class Api>
class Model {
  using Options = typename Api::Options;
  using Tensor = typename Api::Tensor;

 public:
  static Status create(const Options* given, Model** result) {
    Report report(thread_error, sizeof thread_error);
    Api::check_processor(report);
    if (report.failed()) return Status::kUnsupportedProcessor;

    if (!result) report.add("the pointer that is to receive the model is null");
    const Options options = read_options<Api>(given, report);
    const ScopedAffinity affinity(options.affinity);
    if (options.affinity && !affinity.bound()) report.add("options.affinity names no processor that may be used");
    if (!result || report.failed()) return Status::kInvalidArgument;

    void* const memory = allocate(sizeof(Model), alignof(Model));
    if (!memory) {
      report.add("cannot allocate the model");
      return Status::kOutOfResources;
    }
    Model* model = new (memory) Model;
    const Status status = model->acquire(options, report);
    if (status == Status::kOk) {
      *result = model;
    } else {
      destroy(model);
    }
    return status;
  }

  static void destroy(Model* model) {
    if (model) model->~Model();
    deallocate(model);
  }

  static Status run(Model* model, const Tensor* inputs, size_t input_count, Tensor* outputs, size_t output_count,
                    const size_t* row_strides = nullptr) {
    Report report = start_report(model);
    TensorChecker<Api> checker(report, model ? model->regions_[RunFrame::kArena] : nullptr,
                               model ? Api::arena_size(model->threads_) : 0);
    if constexpr (Api::is_sized) {
      if (!model) return Status::kInvalidArgument;
      model->sizes_.read(inputs, input_count, model->state_.lengths(), report);
      model->sizes_.shape_outputs(outputs, output_count);
    }
    const Port<Tensor>* const ports = model ? model->sizes_.ports() : Api::ports;
    checker.check(ports, inputs, input_count, outputs, output_count, row_strides);
    if (!model || report.failed()) return Status::kInvalidArgument;

    size_t strides[Api::input_count + 1];
    for (size_t k = 0; k != Api::input_count; ++k) strides[k] = row_stride(ports[k], row_strides, k);
    model->regions_[RunFrame::kRowStrides] = reinterpret_cast<char*>(strides);
    const char* failure = model->infer(inputs, outputs);
    if (!model->device_.end_run(report)) return Status::kDeviceError;
    if constexpr (Api::is_sized) {
      if (Api::size_count != Api::reading_count) {  // The run has stopped if its counts outgrew an output.
        model->sizes_.shape_outputs(outputs, output_count);
        if (failure) checker.check(ports, inputs, input_count, outputs, output_count, row_strides);
        if (report.failed()) return Status::kInvalidArgument;
      }
    }
    if (!failure) model->state_.advance(model->sizes_.table());
    if (failure) report.add("%s", failure);
    return failure ? Status::kInvalidData : Status::kOk;
  }

  static void reset(Model* model) {
    if (!model) return;
    model->state_.reset(model->regions_[RunFrame::kWeights]);
    if constexpr (Api::generator >= 0) __builtin_memcpy(model->state_.current() + Api::generator, &model->seed_, 8);
  }

  static Status save_state(Model* model, void* buffer, size_t size) {
    Report report = start_report(model);
    return model ? model->state_.save(buffer, size, report) : Status::kInvalidArgument;
  }

  static Status restore_state(Model* model, const void* buffer, size_t size) {
    Report report = start_report(model);
    return model ? model->state_.restore(buffer, size, report) : Status::kInvalidArgument;
  }

  size_t saved_state_size() const { return state_.saved_size(); }

  static const char* last_error(const Model* model) { return model ? model->error_ : thread_error; }

  const char* device_name() const { return device_.name(); }

  const int64_t* call_times() const { return times_; }

 private:
  static constexpr size_t kPorts = Api::input_count + Api::output_count;

  // The standard placement form would need a C++ header.
  static void* operator new(size_t, void* memory) { return memory; }

  static Report start_report(Model* model) {
    if (model) {
      model->error_[0] = 0;
      return Report(model->error_, sizeof model->error_);
    }
    Report report(thread_error, sizeof thread_error);
    report.add("the model is null");
    return report;
  }

  Status acquire(const Options& options, Report& report) {
    threads_ = options.threads;
    affinity_ = options.affinity;
    if (Api::generator >= 0) seed_ = options.seed;
    error_[0] = 0;

    constexpr size_t kUnpacked = Api::weights.unpacked_size;
    Mapping packed;
    const char* weights = load_weights(Api::weights, options.weights_file, kUnpacked ? packed : weights_, report);
    if (!weights) return Status::kInvalidWeights;
    if constexpr (kUnpacked != 0) {
      char* const unpacked = weights_.allocate(kUnpacked);
      if (!unpacked) {
        report.add("cannot allocate %zu bytes for the weights: %s", kUnpacked, system_error());
        return Status::kOutOfResources;
      }
      unpack_weights(weights, unpacked, kUnpacked);
      weights = unpacked;
    }
    regions_[RunFrame::kWeights] = const_cast<char*>(weights);

    const size_t size = Api::arena_size(threads_);
    regions_[RunFrame::kArena] = options.arena ? static_cast<char*>(options.arena) : arena_.allocate(size);
    if (!regions_[RunFrame::kArena]) {
      report.add("cannot allocate an arena of %zu bytes: %s", size, system_error());
      return Status::kOutOfResources;
    }

    if (!state_.allocate()) {
      report.add("cannot allocate the state: %s", system_error());
      return Status::kOutOfResources;
    }
    reset(this);

    Report why_not(error_, sizeof error_);  // After a fallback, it stays for the caller to read.
    if (!device_.open(Api::device_plan, weights, options.opencl_device, options.opencl_cache, why_not) &&
        !(options.cpu_fallback && Api::has_fallback)) {
      report.add("%s", error_);
      return Status::kDeviceError;
    }

    if (!options.affinity && !options.parallel_for) preferred_ = preferred_processors(threads_);
    const ScopedAffinity for_workers(preferred_);
    if (!pool_.start(threads_, options.parallel_for, options.parallel_for_context)) {
      report.add("cannot start %d threads: %s", threads_, system_error());
      return Status::kOutOfResources;
    }
    return Status::kOk;
  }

  // Returns the message of the check that failed, or null.
  const char* infer(const Tensor* inputs, Tensor* outputs) {
    for (size_t k = 0; k != Api::input_count; ++k) regions_[RunFrame::input(k)] = static_cast<char*>(inputs[k].data);
    for (size_t k = 0; k != Api::output_count; ++k) regions_[RunFrame::output(k)] = static_cast<char*>(outputs[k].data);
    regions_[RunFrame::kState] = state_.current();
    regions_[RunFrame::kNextState] = state_.next();
    regions_[RunFrame::kCaches] = state_.caches();
    if (Api::timed_calls != 0) __builtin_memset(times_, 0, sizeof times_);
    RunFrame frame = {regions_,
                      regions_[RunFrame::kArena] + Api::arena_size(1),
                      Api::arena_size(2) - Api::arena_size(1),
                      threads_ > 1 ? share : nullptr,
                      &pool_,
                      Api::timed_calls != 0 ? times_ : nullptr,
                      device_.name() ? &device_ : nullptr,
                      sizes_.table()};
    // A default must not move the caller to where its program has since forbidden it.
    const ScopedAffinity affinity(preferred_ ? preferred_ & allowed_processors() : affinity_);
    pool_.wake();
    const char* failure = Api::run(&frame);
    pool_.rest();
    return failure;
  }

  static void share(void* pool, const Job& job) { static_cast<ThreadPool*>(pool)->run(job); }

  ThreadPool pool_;
  Mapping weights_;
  Mapping arena_;
  State<Api> state_;
  typename Api::Device device_;
  Sizes<Api> sizes_;
  int threads_ = 1;
  uint64_t seed_;
  uint64_t affinity_ = 0;
  uint64_t preferred_ = 0;  // In place of an affinity.
  char* regions_[RunFrame::output(kPorts)] = {};
  int64_t times_[2 * Api::timed_calls + 1] = {};
  char error_[2048 * (kPorts + 1) + 512 * Api::length_count];  // Room for every problem of every tensor.
};

}  // namespace
}  // namespace nnc
