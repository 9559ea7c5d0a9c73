// A kernel with its type erased, which is all that the network's translation unit knows of it.
#pragma once

#include "kernels/args.h"
#include "model/ieee.h"

#define NNC_TEXT(word) #word
#define NNC_SYMBOL(prefix, name) asm(NNC_TEXT(prefix) #name)
#define NNC_ROUTINE(name) extern __attribute__((visibility("hidden"))) const Routine name NNC_SYMBOL(NNC_PREFIX, name)
// Weak, for a build that compiles every source file and so meets each unit twice.
#define NNC_DEFINE_ROUTINE(name) __attribute__((weak)) NNC_ROUTINE(name)

namespace nnc {

struct Routine {
  bool (*run)(const void* args, int begin, int end);  // False if it is a check that fails.
  int items;
  int chunks;  // Into how many ranges each thread's share is cut. With 0 the caller does all the work.
};

namespace {

template <class Kernel>
bool run_kernel(const void* args, int begin, int end) {
  Kernel{}.run(*static_cast<const Args*>(args), begin, end);
  return true;
}

template <class Check>
bool run_check(const void* args, int, int) {
  return Check{}.holds(*static_cast<const Args*>(args));
}

template <class Kernel>
constexpr Routine kernel_routine(int chunks) {
  return {run_kernel<Kernel>, Kernel{}.items(), chunks};
}

}  // namespace
}  // namespace nnc
