// A chain of sliding-window kernels, run row by row: each stage keeps only the few output rows that the next one is
// reading, in a ring in scratch, so the tensors in between never leave the cache. A work item is an output row.
//
// The plan has, for each stage: `parameters`, their offset in 32-bit words; `operands`, the index of its epilogue's
// first operand among the inputs; and `rings`, the offset in 32-bit words of its output ring. The stages' own scratch
// starts at the last entry of `rings`. Every geometry here is a static one.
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

  NNC_INLINE Element* operator[](int y) const { return first + y % kRows * (Geometry::in_w * Geometry::in_pitch); }
};

template <class Plan, class... Stages>
struct RowPipeline {
  static constexpr int kLast = sizeof...(Stages) - 1;
  template <int Index>
  using Stage = typename Nth<Index, Stages...>::Type;
  template <int Index>
  using GeometryOf = decltype(Stage<Index>::g);
  using Last = GeometryOf<kLast>;

  constexpr int items() const { return Last::batch * Last::out_h; }
  constexpr size_t scratch_bytes() const {
    size_t most = 0;
    ((most = scratch_of(Stages{}) > most ? scratch_of(Stages{}) : most), ...);
    return sizeof(float) * Plan::rings[kLast] + most;
  }

  void run(const Args& args, int begin, int end) const {
    auto* const out = args.output<typename Stage<kLast>::Output::Result>();
    for (int image = begin / Last::out_h; image * Last::out_h < end; ++image) {
      Progress progress{args, image, {}};
      for (int item = greatest(begin, image * Last::out_h); item < least(end, (image + 1) * Last::out_h); ++item) {
        produce<kLast>(progress, item % Last::out_h, out + ptrdiff_t(item) * Last::out_w * Last::out_pitch);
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
    using G = GeometryOf<Index>;
    using Input = typename Stage<Index>::Input;
    static constexpr Stage<Index> stage{};
    const Args& args = progress.args;
    float* const scratch = static_cast<float*>(args.scratch);
    const auto compute = [&](const auto& rows) NNC_INLINE_LAMBDA {
      auto output = typename Stage<Index>::Output(stage.g, out, args.inputs + Plan::operands[Index]);
      output.move_operands((ptrdiff_t(progress.image) * G::out_h + y) * G::out_w, 0);
      stage.row(rows, y, static_cast<const float*>(args.parameters) + Plan::parameters[Index],
                scratch + Plan::rings[kLast], output);
    };
    if constexpr (Index == 0) {
      compute(ImageRows<Input>::of(stage.g, args.inputs[0], progress.image));
    } else {
      const Ring<G, Input> ring{reinterpret_cast<Input*>(scratch + Plan::rings[Index - 1])};
      const int top = y * G::stride_h - G::pad_top, bottom = least(top + int(ring.kRows), G::in_h);
      int& next = progress.next_row[Index - 1];
      for (next = greatest(next, top); next < bottom; ++next) produce<Index - 1>(progress, next, ring[next]);
      compute(ring);
    }
  }
};

}  // namespace
}  // namespace nnc
