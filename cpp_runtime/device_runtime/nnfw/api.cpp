// The functions of nnfw.h and nnfw_experimental.h. Statuses are ONE's wherever it has one for the case.
#include "nnfw/session.h"
#include "nnfw/types.h"

using namespace nnc::rt;

struct nnfw_session : Session {
  Error last_error;
};

namespace {

constexpr uint32_t kApiVersion = 1 << 24 | 30 << 8;

constexpr int kBeforePreparing = Session::kEmpty | Session::kLoaded;
constexpr int kIdle = Session::kLoaded | Session::kPrepared;
constexpr int kWithModel = kIdle | Session::kRunning;

// One call of the API. It is true while nothing has failed.
class Call {
 public:
  template <class... Pointers>
  Call(const char* function, nnfw_session* session, int states, Pointers... required)
      : function_(function), session_(session) {
    if (session && !(session->state() & states)) {
      fail(NNFW_STATUS_INVALID_STATE), error.invalid("%s", describe_state(states));
    } else if (!session || (... || !required)) {
      fail(NNFW_STATUS_UNEXPECTED_NULL), error.invalid("an argument is null");
    }
  }

  explicit operator bool() const { return error.kind() == Error::kNone; }
  void fail(NNFW_STATUS status) { failure_ = status; }

  NNFW_STATUS status() const {
    if (*this) return NNFW_STATUS_NO_ERROR;
    log_failure("%s: %s", function_, error.message());
    if (session_) session_->last_error = error;
    return error.kind() == Error::kOutOfMemory ? NNFW_STATUS_OUT_OF_MEMORY : failure_;
  }

  // Null unless the call is still good and the index exists.
  Port* port(bool is_input, uint32_t index) {
    if (!*this) return nullptr;
    const Span<Port> all = ports(is_input);
    if (index < all.size) return &all[index];
    return error.invalid("the index is %u, and the model has %zu %s", index, all.size, is_input ? "inputs" : "outputs"),
           nullptr;
  }
  const Session& session() const { return *session_; }
  Span<Port> ports(bool is_input) const { return is_input ? session_->inputs() : session_->outputs(); }

  bool is_ready_to_run() {
    if (!*this || !session_->prepare(error) || !are_long_enough(ports(true), "input", error)) return false;
    return are_long_enough(ports(false), "output", error) || (fail(NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE), false);
  }

  Error error;

 private:
  const char* describe_state(int wanted) const {
    if (session_->state() == Session::kEmpty) return "no model is loaded";
    if (session_->state() == Session::kRunning) return "a run is in progress; call nnfw_await first";
    if (wanted == Session::kEmpty) return "the session already has a model";
    return session_->state() == Session::kLoaded ? "call nnfw_prepare first" : "the session is already prepared";
  }

  const char* function_;
  nnfw_session* session_;
  NNFW_STATUS failure_ = NNFW_STATUS_ERROR;
};

// C may pass any number for an enumeration, which C++ must not read as one.
template <class Enumeration>
int number(const Enumeration& given) {
  return load<int>(reinterpret_cast<const uint8_t*>(&given));
}

NNFW_STATUS count_ports(Call call, bool is_input, uint32_t* number) {
  if (call) *number = uint32_t(call.ports(is_input).size);
  return call.status();
}

NNFW_STATUS find_port(Call call, bool is_input, const char* name, uint32_t* index) {
  if (!call) return call.status();
  if (const int found = call.session().find_port(is_input, name); found >= 0)
    return *index = uint32_t(found), NNFW_STATUS_NO_ERROR;
  call.error.invalid("the model has no %s '%s'", is_input ? "input" : "output", name);
  return call.status();
}

NNFW_STATUS describe_port(Call& call, bool is_input, uint32_t index, nnfw_tensorinfo* info) {
  const Port* const port = call.port(is_input, index);
  if (port && describe(*port, *info, call.error) && port->is_declared_real) info->dtype = NNFW_TYPE_TENSOR_FLOAT32;
  return call.status();
}

NNFW_STATUS set_type(Call call, bool is_input, uint32_t index, int type) {
  if (Port* const port = call.port(is_input, index)) port->declare_type(type, call.error);
  return call.status();
}

NNFW_STATUS set_buffer(Call call, bool is_input, uint32_t index, int type, const void* buffer, size_t length) {
  if (Port* const port = call.port(is_input, index)) port->set_buffer(type, buffer, length, call.error);
  return call.status();
}

NNFW_STATUS set_layout(Call call, bool is_input, uint32_t index, int layout) {
  if (layout < NNFW_LAYOUT_NONE || layout > NNFW_LAYOUT_CHANNELS_FIRST)
    call.error.invalid("there is no layout %d", layout);
  if (Port* const port = call.port(is_input, index)) port->is_channels_first = layout == NNFW_LAYOUT_CHANNELS_FIRST;
  return call.status();
}

bool read_shape(const nnfw_tensorinfo& info, Shape& shape, Error& error) {
  if (info.rank < 0 || info.rank > NNFW_MAX_RANK)
    return error.invalid("the rank %d is not 0 to %d", info.rank, NNFW_MAX_RANK);
  Shape given;
  for (; given.rank < info.rank; ++given.rank) given[given.rank] = info.dims[given.rank];
  if (given != shape && (!given.is_valid() || given.elements() == 0)) {
    return error.invalid("the shape %s is empty, negative or over 2^31 elements", given.text().chars);
  }
  return shape = given, true;
}

}  // namespace

NNFW_STATUS nnfw_create_session(nnfw_session** session) {
  if (!session) return NNFW_STATUS_UNEXPECTED_NULL;
  Error error;
  if ((*session = create<nnfw_session>(error)) && (*session)->config.read_environment(error))
    return NNFW_STATUS_NO_ERROR;
  destroy(*session), *session = nullptr;
  log_failure("%s: %s", __func__, error.message());
  return error.kind() == Error::kOutOfMemory ? NNFW_STATUS_OUT_OF_MEMORY : NNFW_STATUS_ERROR;
}

NNFW_STATUS nnfw_close_session(nnfw_session* session) { return destroy(session), NNFW_STATUS_NO_ERROR; }

NNFW_STATUS nnfw_query_info_u32(nnfw_session*, NNFW_INFO_ID id, uint32_t* val) {
  if (!val) return NNFW_STATUS_UNEXPECTED_NULL;
  return number(id) == NNFW_INFO_ID_VERSION ? (*val = kApiVersion, NNFW_STATUS_NO_ERROR) : NNFW_STATUS_ERROR;
}

NNFW_STATUS nnfw_load_model_from_file(nnfw_session* session, const char* package_file_path) {
  Call call(__func__, session, Session::kEmpty, package_file_path);
  if (call) session->load(package_file_path, {}, call.error);
  return call.status();
}

NNFW_STATUS nnfw_load_circle_from_buffer(nnfw_session* session, uint8_t* buffer, size_t size) {
  Call call(__func__, session, Session::kEmpty, buffer);
  if (call) session->load(nullptr, {buffer, size}, call.error);
  return call.status();
}

NNFW_STATUS nnfw_input_size(nnfw_session* session, uint32_t* number) {
  return count_ports({__func__, session, kWithModel, number}, true, number);
}

NNFW_STATUS nnfw_output_size(nnfw_session* session, uint32_t* number) {
  return count_ports({__func__, session, kWithModel, number}, false, number);
}

NNFW_STATUS nnfw_input_tensorindex(nnfw_session* session, const char* tensorname, uint32_t* index) {
  return find_port({__func__, session, kWithModel, tensorname, index}, true, tensorname, index);
}

NNFW_STATUS nnfw_output_tensorindex(nnfw_session* session, const char* tensorname, uint32_t* index) {
  return find_port({__func__, session, kWithModel, tensorname, index}, false, tensorname, index);
}

NNFW_STATUS nnfw_input_tensorinfo(nnfw_session* session, uint32_t index, nnfw_tensorinfo* tensor_info) {
  Call call(__func__, session, kWithModel, tensor_info);
  return describe_port(call, true, index, tensor_info);
}

NNFW_STATUS nnfw_output_tensorinfo(nnfw_session* session, uint32_t index, nnfw_tensorinfo* tensor_info) {
  Call call(__func__, session, kWithModel, tensor_info);
  if (call && session->state() == Session::kPrepared) session->prepare(call.error);
  return describe_port(call, false, index, tensor_info);
}

NNFW_STATUS nnfw_set_input_tensorinfo(nnfw_session* session, uint32_t index, const nnfw_tensorinfo* tensor_info) {
  Call call(__func__, session, kIdle, tensor_info);
  if (Port* const port = call.port(true, index)) read_shape(*tensor_info, port->shape, call.error);
  return call.status();
}

NNFW_STATUS nnfw_apply_tensorinfo(nnfw_session* session, uint32_t index, nnfw_tensorinfo tensor_info) {
  return nnfw_set_input_tensorinfo(session, index, &tensor_info);
}

NNFW_STATUS nnfw_set_input_layout(nnfw_session* session, uint32_t index, NNFW_LAYOUT layout) {
  return set_layout({__func__, session, kIdle}, true, index, number(layout));
}

NNFW_STATUS nnfw_set_output_layout(nnfw_session* session, uint32_t index, NNFW_LAYOUT layout) {
  return set_layout({__func__, session, kIdle}, false, index, number(layout));
}

NNFW_STATUS nnfw_set_input_type(nnfw_session* session, uint32_t index, NNFW_TYPE type) {
  return set_type({__func__, session, Session::kLoaded}, true, index, number(type));
}

NNFW_STATUS nnfw_set_output_type(nnfw_session* session, uint32_t index, NNFW_TYPE type) {
  return set_type({__func__, session, Session::kLoaded}, false, index, number(type));
}

NNFW_STATUS nnfw_set_workspace(nnfw_session* session, const char* dir) {
  Call call(__func__, session, kBeforePreparing, dir);
  if (call) session->set_workspace(dir, call.error);
  return call.status();
}

NNFW_STATUS nnfw_set_available_backends(nnfw_session* session, const char* backends) {
  Call call(__func__, session, Session::kLoaded, backends);
  if (call) session->config.backends.set_available(backends, call.error);
  return call.status();
}

NNFW_STATUS nnfw_set_op_backend(nnfw_session* session, const char* op, const char* backend) {
  Call call(__func__, session, Session::kLoaded, op, backend);
  if (call) session->config.backends.set_op_backend(op, backend, call.error);
  return call.status();
}

NNFW_STATUS nnfw_set_config(nnfw_session* session, const char* key, const char* value) {
  Call call(__func__, session, kBeforePreparing, key, value);
  if (call) session->config.set(key, value, call.error);
  return call.status();
}

NNFW_STATUS nnfw_register_custom_op_info(nnfw_session* session, const char* id, custom_kernel_registration_info* info) {
  Call call(__func__, session, kBeforePreparing, id, info && info->eval_function);
  if (call) session->register_kernel(id, info->eval_function, call.error);
  return call.status();
}

NNFW_STATUS nnfw_prepare(nnfw_session* session) {
  Call call(__func__, session, Session::kLoaded);
  if (call) session->prepare(call.error);
  return call.status();
}

NNFW_STATUS nnfw_set_input(nnfw_session* session, uint32_t index, NNFW_TYPE type, const void* buffer, size_t length) {
  return set_buffer({__func__, session, Session::kPrepared}, true, index, number(type), buffer, length);
}

NNFW_STATUS nnfw_set_output(nnfw_session* session, uint32_t index, NNFW_TYPE type, void* buffer, size_t length) {
  return set_buffer({__func__, session, Session::kPrepared}, false, index, number(type), buffer, length);
}

NNFW_STATUS nnfw_run(nnfw_session* session) {
  Call call(__func__, session, Session::kPrepared);
  if (call.is_ready_to_run()) session->run(call.error);
  return call.status();
}

NNFW_STATUS nnfw_run_async(nnfw_session* session) {
  Call call(__func__, session, Session::kPrepared);
  if (call.is_ready_to_run()) session->start_run(call.error);
  return call.status();
}

NNFW_STATUS nnfw_await(nnfw_session* session) {
  Call call(__func__, session, Session::kEmpty | kWithModel);
  if (call) session->await(call.error);
  return call.status();
}

NNFW_STATUS nnfw_reset_state(nnfw_session* session) {
  Call call(__func__, session, Session::kPrepared);
  if (call) session->reset();
  return call.status();
}

const char* nnfw_last_error(const nnfw_session* session) { return session ? session->last_error.message() : ""; }

const char* nnfw_artifact_in_use(const nnfw_session* session) { return session ? session->artifact() : nullptr; }
