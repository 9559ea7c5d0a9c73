// A compiled artifact from a package, driven through the C API that nnc generates.
#pragma once

#include <unistd.h>

#include "package/library.h"

namespace nnc::rt {

class Artifact {
 public:
  ~Artifact() { close(); }

  // Opens the first of the backend's that suits this device, if any does. It fails only if one is damaged.
  bool choose(Package& package, const char* backend, int threads, Error& error);
  const char* path() const { return path_; }  // Null if none is open.

  bool run(const void* const* inputs, void* const* outputs, Error& error);
  void reset() { reset_(model_); }

 private:
  struct Tensor {
    const void* data;
    size_t size;
    int32_t type, rank, dims[Shape::kMaxRank];

    Shape shape() const;
  };
  struct Options;

  bool open(Package& package, const Json& entry, int threads, Error& error);
  bool describe(const char* name, const char* function, const Graph& graph, Span<const int32_t> ports, Tensor* tensors,
                Error& error) const;
  void close();

  const pid_t process_ = getpid();
  Heap heap_;
  Library library_;
  const char* path_ = nullptr;
  void* model_ = nullptr;
  Span<Tensor> tensors_;
  size_t input_count_ = 0;
  int (*run_)(void*, const Tensor*, size_t, Tensor*, size_t) = nullptr;
  void (*reset_)(void*) = nullptr;
  void (*destroy_)(void*) = nullptr;
  const char* (*last_error_)(const void*) = nullptr;
};

}  // namespace nnc::rt
