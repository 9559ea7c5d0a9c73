// Writing at places that another tensor holds.
#pragma once

#include "kernels/args.h"
#include "kernels/copy.h"

namespace nnc {
namespace {

struct Replace {
  template <class T>
  static NNC_INLINE T apply(T, T update) {
    return update;
  }
};

// A work item is a row of the output. Each range picks its own rows' updates from all of them, and so in their order.
// Geometry: rows, inner, count. Combine is a scalar formula of an element and its update.
template <class Geometry, class Combine, class T>
struct Scatter {
  Geometry g;

  constexpr int items() const { return g.rows; }
  constexpr size_t scratch_bytes() const { return 0; }

  void run(const Args& args, int begin, int end) const {
    T* const out = args.output<T>();
    copy_elements(out + begin * g.inner, args.input<T>(0) + begin * g.inner, (end - begin) * g.inner);
    for (int k = 0; k < g.count; ++k) {
      const int32_t place = args.input<int32_t>(1)[k];
      if (place < begin || place >= end) continue;
      T* const row = out + place * g.inner;
      const T* const update = args.input<T>(2) + k * g.inner;
      NNC_INDEPENDENT for (int i = 0; i < g.inner; ++i) row[i] = Combine::apply(row[i], update[i]);
    }
  }
};

}  // namespace
}  // namespace nnc
