// A chain of sliding-window kernels, run row by row: each stage keeps only the few output rows that the next one is
// reading, in a ring in scratch, so the tensors in between never leave the cache. A work item is an output row.
//
// The plan has, for each stage: `parameters`, their offset in 32-bit words; `operands`, the index of its epilogue's
// first operand among the inputs; and `rings`, the offset in 32-bit words of its output ring. The stages' own scratch
// starts at the last entry of `rings`. Every geometry here is a generated one.
#pragma once

#include "kernels/window.h"

namespace nnc {
namespace {

template <int Index, class First, class... Rest>
struct Nth : Nth<Index - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using Type = First;
};

// The input of a stage with this geometry: as many rows as its window spans.
template <class Geometry, class Element>
struct Ring {
  static constexpr bool kMayBeCold = false;
  static constexpr unsigned kRows = (Geometry::kernel_h - 1) * Geometry::dilation_h + 1;

  Element* first;
  unsigned step;

  NNC_INLINE Element* operator[](int y) const { return first + y % kRows * step; }
};

template <class Plan, class... Stages>
struct RowPipeline {
  static constexpr int kLast = sizeof...(Stages) - 1;
  template <int Index>
  using Stage = typename Nth<Index, Stages...>::Type;

  const int32_t* sizes;

  constexpr int items() const {
    return kernel_at<Stage<kLast>>(sizes).g.batch * kernel_at<Stage<kLast>>(sizes).g.out_h;
  }
  constexpr size_t scratch_bytes() const {
    const size_t each[] = {scratch_of(kernel_at<Stages>(sizes))...};
    size_t most = 0;
    for (const size_t bytes : each) most = bytes > most ? bytes : most;
    return sizeof(float) * Plan::rings[kLast] + most;
  }

  void run(const Args& args, int begin, int end) const {
    const auto g = kernel_at<Stage<kLast>>(sizes).g;
    auto* const out = args.output<typename Stage<kLast>::Output::Result>();
    for (int image = begin / g.out_h; image * g.out_h < end; ++image) {
      Progress progress{args, image, {}};
      for (int item = greatest(begin, image * g.out_h); item < least(end, (image + 1) * g.out_h); ++item) {
        produce<kLast>(progress, item % g.out_h, out + ptrdiff_t(item) * g.out_w * g.out_pitch);
      }
    }
  }

  struct Progress {
    const Args& args;
    int image;
    int next_row[kLast];  // Of each stage but the last.
  };

  template <int Index>
  static NNC_NOINLINE void produce(Progress& progress, int y, void* out) {
    using Input = typename Stage<Index>::Input;
    const Args& args = progress.args;
    const auto stage = kernel_at<Stage<Index>>(args.sizes);
    const auto& g = stage.g;
    float* const scratch = static_cast<float*>(args.scratch);
    const auto compute = [&](const auto& rows) NNC_INLINE_LAMBDA {
      auto output = typename Stage<Index>::Output(g, out, args.inputs + Plan::operands[Index]);
      output.move_operands((ptrdiff_t(progress.image) * g.out_h + y) * g.out_w, 0);
      stage.row(rows, y, static_cast<const float*>(args.parameters) + Plan::parameters[Index],
                scratch + Plan::rings[kLast], output);
    };
    if constexpr (Index == 0) {
      compute(ImageRows<Input>::of(g, args.inputs[0], progress.image));
    } else {
      const Ring<decltype(stage.g), Input> ring{reinterpret_cast<Input*>(scratch + Plan::rings[Index - 1]),
                                                unsigned(g.in_w * g.in_pitch)};
      const int top = y * g.stride_h - g.pad_top, bottom = least(top + int(ring.kRows), g.in_h);
      int& next = progress.next_row[Index - 1];
      for (next = greatest(next, top); next < bottom; ++next) produce<Index - 1>(progress, next, ring[next]);
      compute(ring);
    }
  }
};

}  // namespace
}  // namespace nnc
