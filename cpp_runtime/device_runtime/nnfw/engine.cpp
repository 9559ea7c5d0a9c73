#include "nnfw/engine.h"

namespace nnc::rt {

bool Engine::prepare(const Ports& ports, Span<const Registration> registered, Error& error) {
  const Graph& graph = package_.graph();
  for (size_t k = 0; k < graph.inputs.size; ++k) {
    if (!package_.allows_shape(k, ports.inputs()[k].shape, error)) return false;
    is_resized_ |= ports.inputs()[k].shape != graph.tensors[graph.inputs[k]].shape;
  }
  if (!config_.backends.check(error) || !define_custom_operators(registered, error)) return false;
  bool lacks_consent = false;
  if (!package_.listed("artifacts").empty()) {
    if (const char* const obstacle = obstacle_to_artifacts()) {
      log_note("passing over the compiled artifacts: %s", obstacle);
    } else if (config_.code != Config::Code::kAllowed) {
      lacks_consent = true;
    } else {
      for (const char* const backend : artifact_backends()) {
        if (!artifact() && !artifact_.choose(package_, backend, config_.threads, error)) return false;
      }
    }
  }
  if (!artifact() && !(lacks_consent ? plan_without_consent(ports, error) : plan_graph(ports, error))) return false;
  for (size_t k = 0; k < graph.outputs.size; ++k) {
    ports.outputs()[k].shape = artifact() ? graph.tensors[graph.outputs[k]].shape : plan_.outputs()[k]->shape;
  }
  return true;
}

bool Engine::run(const Ports& ports, Error& error) {
  return artifact() ? artifact_.run(ports.input_data(), ports.output_data(), error)
                    : plan_.run(ports.input_data(), ports.output_data(), error);
}

bool Engine::define_custom_operators(Span<const Registration> registered, Error& error) {
  const Model& model = package_.model();
  for (const Graph& graph : model.graphs) {
    for (const Node& node : graph.nodes) {
      if (node.op != Op::CUSTOM) continue;
      CustomOperator custom = {node.custom_code, nullptr, nullptr};
      if (kernels_.has(custom.code)) kernels_.define(custom);
      for (const Registration& kernel : registered) {
        if (!kernel.serves(custom.code)) continue;
        if (!define_registered(kernel, is_resized_ ? &model : nullptr, custom, heap_, error)) return false;
        uses_registered_ = true;
      }
      if (custom.definition && !customs_.add(custom, heap_, error)) return false;
    }
  }
  return true;
}

Span<const char* const> Engine::artifact_backends() const {
  return config_.backends.artifact_backends(!package_.listed("profiles").empty());
}

const char* Engine::obstacle_to_artifacts() const {
  if (config_.reference_kernels) return "the reference kernels are wanted";
  if (artifact_backends().empty()) return "they cannot follow the backend settings";
  if (is_resized_) return "an input's shape has changed";
  return uses_registered_ ? "the model uses a registered kernel" : nullptr;
}

// An application that has not chosen should learn why its model is slower than it could be.
bool Engine::plan_without_consent(const Ports& ports, Error& error) {
  constexpr char kReason[] = "code is forbidden unless FORBID_CODE is 0";
  if (!plan_graph(ports, error)) {
    return error.kind() == Error::kUnsupported &&
           error.within("the package needs its compiled artifacts, but %s", kReason);
  }
  (config_.code == Config::Code::kNotAllowed ? log_failure : log_note)(
      "running the graph, not the compiled artifacts: %s", kReason);
  return true;
}

bool Engine::read_profiles(List<PackagedProfile>& profiles, Error& error) {
  if (config_.backends.scheduling() == BackendSettings::Scheduling::kNever) return true;
  for (const Json& entry : package_.listed("profiles")) {
    if (!entry["format"].is("nnc")) continue;
    const char* const path = entry["path"].text;
    File file;
    if (!package_.read(path, file, error) || !profiles.add({path, file.bytes}, heap_, error)) return false;
  }
  return true;
}

bool Engine::plan_graph(const Ports& ports, Error& error) {
  const Span<Binding> bindings = heap_.array<Binding>(ports.inputs().size, error);
  for (size_t k = 0; k < bindings.size; ++k) bindings[k].shape = ports.inputs()[k].shape;
  List<PackagedProfile> profiles;
  return bindings.data && plan_.infer(package_.model(), bindings, customs_, error) && read_profiles(profiles, error) &&
         offload_.make(error, config_.backends, profiles, config_.threads) &&
         plan_.prepare({config_.threads, config_.reference_kernels, &*offload_}, error);
}

}  // namespace nnc::rt
