// Appending to a cache. nnc/ops/cache.py has its meaning. A work item is one line of a sequence, such as a head.
//
// Geometry: batch, lines, row_bytes, has_lengths, is_in_place, and these counts of a line's rows: past, added, extent
// and room. Inputs: the new rows, the lengths if it has any, and the past, unless that lies in the output already.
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
      const size_t kept = size_t(g.has_lengths ? args.input<int32_t>(1)[line / greatest(g.lines, 1)] : g.past);
      char* const to = args.output<char>() + line * g.room * row;
      if (!g.is_in_place && kept) {
        __builtin_memcpy(to, args.input<char>(1 + g.has_lengths) + line * g.past * row, kept * row);
      }
      if (g.added) __builtin_memcpy(to + kept * row, args.input<char>() + line * g.added * row, g.added * row);
      if (g.has_lengths) __builtin_memset(to + (kept + g.added) * row, 0, (g.extent - kept - g.added) * row);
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
