// Appending to a cache. nnc/ops/cache.py has its meaning. A work item is one of the `lines` of a sequence, such as a
// head.
//
// Geometry: batch, lines, row_bytes, and past, added and extent, which count a line's rows in the tensors.
#pragma once

#include "kernels/args.h"
#include "simd/common.h"

namespace nnc {
namespace {

template <class Geometry>
struct Append {
  Geometry g;

  constexpr int items() const { return g.batch * g.lines; }

  void run(const Args& args, int begin, int end) const {
    const size_t row = size_t(g.row_bytes);
    for (size_t line = size_t(begin); line < size_t(end); ++line) {
      const size_t kept = size_t(args.input<int32_t>(2)[line / g.lines]);
      char* const to = args.output<char>() + line * g.extent * row;
      if (kept) __builtin_memcpy(to, args.input<char>(0) + line * g.past * row, kept * row);
      if (g.added) __builtin_memcpy(to + kept * row, args.input<char>(1) + line * g.added * row, g.added * row);
      __builtin_memset(to + (kept + g.added) * row, 0, (g.extent - kept - g.added) * row);
    }
  }
};

template <class Geometry>
struct LengthsFit {
  Geometry g;

  bool holds(const Args& args) const {
    for (int sequence = 0; sequence < g.batch; ++sequence) {
      const int32_t kept = args.input<int32_t>()[sequence];
      if (kept < 0 || kept > least(g.past, g.extent - g.added)) return false;
    }
    return true;
  }
};

}  // namespace
}  // namespace nnc
