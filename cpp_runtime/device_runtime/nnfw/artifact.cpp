#include "nnfw/artifact.h"

#include "nnfw/types.h"

namespace nnc::rt {
namespace {

constexpr int kOk = 0, kOutOfResources = 2, kDeviceError = 7;

}  // namespace

// The first version of N_options, which every artifact takes.
struct Artifact::Options {
  size_t size;
  int threads;
  uint64_t affinity;
  void* arena_weights_and_pool[5];
};

Shape Artifact::Tensor::shape() const {
  Shape shape;
  for (; shape.rank < smaller(rank, Shape::kMaxRank); ++shape.rank) shape[shape.rank] = dims[shape.rank];
  return shape;
}

bool Artifact::choose(Package& package, const char* backend, int threads, Error& error) {
  for (const Json& entry : package.listed("artifacts")) {
    if (!entry["backend"].is(backend)) continue;
    const char* const path = entry["library"].text;
    if (open(package, entry, threads, error)) return log_note("running %s", path), path_ = path, true;
    close();
    if (error.kind() != Error::kUnsupported) return error.within("%s", path);
    log_note("passing over %s: %s", path, error.message());
    error.clear();
  }
  return true;
}

bool Artifact::describe(const char* name, const char* function, const Graph& graph, Span<const int32_t> ports,
                        Tensor* tensors, Error& error) const {
  Tensor (*tensor_at)(size_t, const void*) = nullptr;
  if (!library_.find(tensor_at, name, function, error)) return false;
  bool agree = tensor_at(ports.size, nullptr).type == 0;
  for (size_t k = 0; k < ports.size; ++k) {
    tensors[k] = tensor_at(k, nullptr);
    const TensorInfo& declared = graph.tensors[ports[k]];
    agree &= tensors[k].type == artifact_type(declared.type) && tensors[k].shape() == declared.shape;
  }
  return agree || error.unsupported("its inputs or outputs are not the graph's");
}

bool Artifact::open(Package& package, const Json& entry, int threads, Error& error) {
  const char* const name = entry["name"].text;
  int (*create)(const Options*, void**) = nullptr;
  const Graph& graph = package.graph();
  input_count_ = graph.inputs.size;
  tensors_ = heap_.array<Tensor>(input_count_ + graph.outputs.size, error);
  if (!tensors_.data || !library_.open(package, entry, error) || !library_.find(create, name, "_create", error) ||
      !library_.find(run_, name, "_run", error) || !library_.find(reset_, name, "_reset", error) ||
      !library_.find(destroy_, name, "_destroy", error) || !library_.find(last_error_, name, "_last_error", error) ||
      !describe(name, "_input", graph, graph.inputs, tensors_.data, error) ||
      !describe(name, "_output", graph, graph.outputs, tensors_.data + input_count_, error)) {
    return false;
  }
  const Options options = {sizeof options, threads, 0, {}};
  const int status = create(&options, &model_);
  if (status == kOutOfResources) return error.out_of_memory();
  return status == kOk || error.unsupported("%s", last_error_(nullptr));
}

bool Artifact::run(const void* const* inputs, void* const* outputs, Error& error) {
  for (size_t k = 0; k < tensors_.size; ++k)
    tensors_[k].data = k < input_count_ ? inputs[k] : outputs[k - input_count_];
  const int status =
      run_(model_, tensors_.data, input_count_, tensors_.data + input_count_, tensors_.size - input_count_);
  if (status == kDeviceError) return error.device("%s", last_error_(model_));
  return status == kOk || error.invalid("%s", last_error_(model_));
}

void Artifact::close() {
  if (model_ && getpid() == process_) destroy_(model_);  // After a fork, some artifacts wait for their threads.
  model_ = nullptr;
  library_.close();
}

}  // namespace nnc::rt
