#include "nnfw/session.h"

namespace nnc::rt {

Session::~Session() {
  if (state_ == kRunning && runners_process_ == getpid()) pthread_join(runner_, nullptr);
}

bool Session::register_kernel(const char* id, nnfw_custom_eval eval, Error& error) {
  const char* const copy = heap_.text(id, strlen(id), error);
  return copy && registered_.add({copy, eval}, heap_, error);
}

bool Session::set_workspace(const char* folder, Error& error) {
  const char* const copy = heap_.text(folder, strlen(folder), error);
  return copy && (config.workspace = copy);
}

bool Session::load(const char* path, Bytes bytes, Error& error) {
  if (package_.make(error) && (path ? package_->open(path, error) : package_->open_copy(bytes, error)) &&
      ports_.create(package_->graph(), error) && (prepared_shapes_ = heap_.array<Shape>(inputs().size, error)).data) {
    packaged_config_.read_package(*package_);
    return state_ = kLoaded, true;
  }
  package_.clear();
  return path ? error.within("%s", path) : false;
}

int Session::find_port(bool is_input, const char* name) const {
  const Span<const int32_t> tensors = is_input ? package_->graph().inputs : package_->graph().outputs;
  for (const PortName& port : is_input ? package_->model().input_names : package_->model().output_names) {
    for (size_t k = 0; k < tensors.size; ++k) {
      if (tensors[k] == port.tensor && strcmp(port.name, name) == 0) return int(k);
    }
  }
  for (size_t k = 0; k < tensors.size; ++k) {
    if (strcmp(package_->graph().tensors[tensors[k]].name, name) == 0) return int(k);
  }
  return -1;
}

bool Session::prepare(Error& error) {
  bool is_current = bool(engine_);
  for (size_t k = 0; k < inputs().size; ++k) is_current &= inputs()[k].shape == prepared_shapes_[k];
  if (is_current) return true;
  ports_.drop_copies();
  Config settings = config;
  if (!settings.complete(packaged_config_, error) || !engine_.make(error, *package_, settings) ||
      !engine_->prepare(ports_, registered_, error))
    return engine_.clear(), false;
  for (size_t k = 0; k < inputs().size; ++k) prepared_shapes_[k] = inputs()[k].shape;
  return state_ = kPrepared, true;
}

void Session::reset() {
  if (engine_) engine_->reset();
}

bool Session::run(Error& error) {
  return ports_.fetch_inputs(error) && engine_->run(ports_, error) && (ports_.deliver_outputs(), true);
}

bool Session::start_run(Error& error) {
  const auto work = [](void* session) -> void* {
    Session& self = *static_cast<Session*>(session);
    return self.run(self.runners_error_), nullptr;
  };
  runners_error_.clear(), runners_process_ = getpid();
  if (pthread_create(&runner_, nullptr, work, this) != 0) return error.out_of_memory();
  return state_ = kRunning, true;
}

bool Session::await(Error& error) {
  if (state_ != kRunning) return error.invalid("no asynchronous run has been started");
  if (runners_process_ != getpid()) {
    engine_.clear(), state_ = kPrepared;  // The fork may have caught it halfway through its state.
    return error.invalid("the run was started before this process was forked; run again, from the initial state");
  }
  pthread_join(runner_, nullptr);
  state_ = kPrepared, error = runners_error_;
  return error.kind() == Error::kNone;
}

}  // namespace nnc::rt
