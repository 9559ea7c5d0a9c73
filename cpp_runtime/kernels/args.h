// The contract between a kernel and whatever calls it.
//
// A kernel is an aggregate whose only data is its geometry:
//
//   int items() const;                                      // independent work items
//   size_t scratch_bytes() const;                           // for each thread, if it needs any
//   void run(const Args& args, int begin, int end) const;   // computes the items [begin, end)
//
// It keeps no state, never allocates, and touches nothing outside its tensors, its parameters and its scratch. An
// item's result does not depend on the range that it is computed in, and so not on the number of threads.
//
// The geometry is a type. With static constexpr members the kernel is specialised and the first two functions are
// constant expressions; with ordinary members one instantiation serves every shape.
//
// A check is a kernel with `bool holds(const Args& args) const` in place of all three.
#pragma once

#include <stddef.h>

// Everything in the runtime has internal linkage, so that models built for different instruction sets, or by
// different versions of nnc, can be linked into one program.
namespace nnc {
namespace {

struct Args {
  const void* const* inputs;  // Tensors need only their elements' own alignment.
  void* const* outputs;
  const void* parameters;  // Aligned to 64 bytes, as is the scratch.
  void* scratch;

  template <class T = float>
  const T* input(int index = 0) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = float>
  T* output(int index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

template <class Kernel>
constexpr auto scratch_of(const Kernel& kernel) -> decltype(kernel.scratch_bytes()) {
  return kernel.scratch_bytes();
}
template <class... Kernel>
constexpr size_t scratch_of(const Kernel&...) {
  return 0;
}

}  // namespace
}  // namespace nnc
