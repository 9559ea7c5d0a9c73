// What the compiler decided about a model's work on the OpenCL device. Generated code fills these in.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace nnc {
namespace {
namespace opencl {

// Buffer 0 is the device's arena. Each other one is a copy of some of the weights.
struct Buffer {
  uint64_t offset;  // In the weights.
  uint64_t size;
};

// A tensor is two arguments of a kernel: its buffer, and the element at which it starts. Parameters are only a buffer.
constexpr int32_t kWholeBuffer = -1;
struct Argument {
  int32_t buffer;
  int32_t start;
};

// kernels/common.cl explains the three sizes.
struct Launch {
  const char* kernel;
  uint32_t items, split, group;
  uint32_t arguments;  // How many; they follow those of the launch before.
};

template <class T>
struct List {
  template <size_t n>
  constexpr List(const T (&array)[n]) : data(array), size(n) {}
  constexpr List(const T* first, size_t count) : data(first), size(count) {}

  const T* data;
  size_t size;
};

struct Plan {
  List<const char*> sources;  // The program, in pieces.
  List<Buffer> buffers;
  List<Launch> launches;
  List<Argument> arguments;
  size_t commands;  // In a run: launches and transfers.
  bool timed;
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
