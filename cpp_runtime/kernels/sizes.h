// Between a run's table of sizes and its tensors.
#pragma once

#include "kernels/args.h"
#include "simd/scalar_math.h"

namespace nnc {
namespace {

// A small tensor of sizes, such as a shape. Geometry: extents[], and `write(out, extents)`, which arranges them.
template <class Geometry, class T>
struct Extents {
  Geometry g;

  constexpr int items() const { return 1; }
  void run(const Args& args, int, int) const { Geometry::write(args.output<T>(), g.extents); }
};

// 0 to length - 1.
template <class Geometry, class T>
struct Iota {
  Geometry g;

  constexpr int items() const { return g.length; }

  void run(const Args& args, int begin, int end) const {
    T* const out = args.output<T>();
    for (int k = begin; k < end; ++k) out[k] = T(k);
  }
};

// Enters its input into the table, if it is allowed. Geometry: slot, least, most, step.
template <class Geometry, class T>
struct Count {
  Geometry g;

  bool holds(const Args& args) const {
    const int64_t number = *args.input<T>();
    if (number < g.least || number > g.most || (int(number) - g.least) % g.step != 0) return false;
    args.sizes[g.slot] = int32_t(number);
    return true;
  }
};

// Whether the caller's outputs hold what the counts make of them. Geometry: slots[], of their room; elements[].
template <class Geometry>
struct Room {
  Geometry g;

  bool holds(const Args& args) const {
    for (size_t k = 0; k != sizeof g.elements / sizeof(int); ++k) {
      if (g.elements[k] > args.sizes[g.slots[k]]) return false;
    }
    return true;
  }
};

}  // namespace
}  // namespace nnc
