// Kernels for testing everything around the real ones. They compile in no time.
#pragma once

#include "kernels/args.h"

namespace nnc {
namespace {

// y = x * weights + offset, a row at a time and by way of the scratch.
template <class Geometry>
struct ToyScale {
  Geometry g;

  constexpr int items() const { return g.extents[0]; }
  constexpr size_t scratch_bytes() const { return g.extents[1] * sizeof(float); }

  void run(const Args& args, int begin, int end) const {
    const int width = g.extents[1];
    const float* weights = static_cast<const float*>(args.parameters);
    volatile float* scratch = static_cast<float*>(args.scratch);
    for (int row = begin; row < end; ++row) {
      for (int k = 0; k < width; ++k) scratch[k] = args.input()[row * width + k] * weights[k];
      for (int k = 0; k < width; ++k) args.output()[row * width + k] = g.finish(scratch[k]);
    }
  }
};

template <int bytes>
struct ToyCopy {
  constexpr int items() const { return bytes; }
  constexpr size_t scratch_bytes() const { return 0; }

  void run(const Args& args, int begin, int end) const {
    for (int k = begin; k < end; ++k) args.output<char>()[k] = args.input<char>()[k];
  }
};

template <class T>
struct ToyNotNegative {
  bool holds(const Args& args) const { return *args.input<T>() >= 0; }
};

}  // namespace
}  // namespace nnc
