// A session of the native API. Its functions in api.cpp check the state and the pointers.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include "base/owned.h"
#include "nnfw/engine.h"

namespace nnc::rt {

class Session {
 public:
  enum State { kEmpty = 1, kLoaded = 2, kPrepared = 4, kRunning = 8 };

  ~Session();
  State state() const { return state_; }

  bool register_kernel(const char* id, nnfw_custom_eval eval, Error& error);

  bool set_workspace(const char* folder, Error& error);

  // From the path, or without one from the bytes.
  bool load(const char* path, Bytes bytes, Error& error);
  Span<Port> inputs() const { return ports_.inputs(); }
  Span<Port> outputs() const { return ports_.outputs(); }
  // By its name in the signature, or else its tensor's. -1 if there is none.
  int find_port(bool is_input, const char* name) const;

  // Does nothing if the session is prepared for the inputs' present shapes.
  bool prepare(Error& error);
  const char* artifact() const { return engine_ ? engine_->artifact() : nullptr; }
  void reset();

  // The session must be prepared, and its buffers long enough.
  bool run(Error& error);
  bool start_run(Error& error);
  bool await(Error& error);

  Config config;

 private:
  State state_ = kEmpty;
  Heap heap_;
  List<Registration> registered_;
  Owned<Package> package_;
  Config packaged_config_;
  Ports ports_;
  Owned<Engine> engine_;
  Span<Shape> prepared_shapes_;
  pthread_t runner_ = {};
  pid_t runners_process_ = 0;
  Error runners_error_;
};

}  // namespace nnc::rt
