// Branches and loops:
//
//   const char* failure = flow<If<Geometry>>(frame, reads<...>, writes<...>, scratch,
//                                            Subroutine{...}, Subroutine{...});
//
// A block is a function like the network's own. It runs on a frame whose inputs, outputs and arena point into its
// caller's tensors, so nothing is copied on the way in or out.
#pragma once

#include "model/call.h"

namespace nnc {
namespace {

struct Subroutine {
  const char* (*run)(void* frame);  // Returns what went wrong, or null.
  int calls;                        // Of kernels, which a profiling build times.
};

template <int inputs, int outputs>
class BlockFrame {
 public:
  BlockFrame(const RunFrame& outer, void* arena) : frame_(outer) {
    frame_.regions = regions_;
    for (size_t k = 0; k < RunFrame::input(0); ++k) regions_[k] = outer.regions[k];
    regions_[RunFrame::kArena] = static_cast<char*>(arena);
  }

  char*& input(int k) { return regions_[RunFrame::input(size_t(k))]; }
  char*& output(int k) { return regions_[RunFrame::output(size_t(k))]; }

  const char* run(const Subroutine& block, int64_t* times) {
    frame_.times = times;
    return block.run(&frame_);
  }

 private:
  RunFrame frame_;
  char* regions_[RunFrame::input(inputs > outputs ? inputs : outputs)];
};

// The tensors of a branch or a loop.
struct FlowArgs {
  const RunFrame& frame;
  const calls::Place *inputs, *outputs;
  char* scratch;

  char* input(int k) const { return static_cast<char*>(calls::address(frame, inputs[k + 1])); }
  char* output(int k) const { return static_cast<char*>(calls::address(frame, outputs[k + 1])); }
};

// Input 0 chooses the block; the others are its inputs. Geometry: inputs and outputs, of either block.
template <class G>
struct If {
  static const char* run(const FlowArgs& args, const Subroutine& first, const Subroutine& second) {
    BlockFrame<G::inputs, G::outputs> inner(args.frame, args.scratch);
    for (int k = 0; k < G::inputs; ++k) inner.input(k) = args.input(k + 1);
    for (int k = 0; k < G::outputs; ++k) inner.output(k) = args.output(k);
    return *args.input(0) ? inner.run(first, args.frame.times) : inner.run(second, args.frame.times_after(first.calls));
  }
};

// A carried value alternates between its output and a spare in the scratch, in the order that ends in the output.
// Geometry: steps (-1: while input 0 is true), carried, scanned, inputs, outputs, and of one step
// input_bytes[carried + scanned] and output_bytes[outputs]. spares[carried + 1] are offsets; the last is the arena's.
template <class G>
struct Loop {
  static const char* run(const FlowArgs& args, const Subroutine& body) {
    const G g = kernel_at<G>(args.frame.sizes);
    BlockFrame<G::inputs, G::outputs> inner(args.frame, args.scratch + G::spares[G::carried]);
    for (int k = 0; k < G::inputs; ++k) inner.input(k) = args.input(k);
    for (int k = G::carried; k < G::outputs; ++k) inner.output(k) = args.output(k);
    for (unsigned left = unsigned(g.steps); g.steps < 0 ? *inner.input(0) != 0 : left != 0; --left) {
      for (int k = 0; k < G::carried; ++k) inner.output(k) = left % 2 ? args.output(k) : args.scratch + G::spares[k];
      if (const char* failure = inner.run(body, args.frame.times)) return failure;
      for (int k = 0; k < G::carried; ++k) inner.input(k) = inner.output(k);
      for (int k = G::carried; k < G::carried + G::scanned; ++k) inner.input(k) += g.input_bytes[k];
      for (int k = G::carried; k < G::outputs; ++k) inner.output(k) += g.output_bytes[k];
    }
    for (int k = 0; k < G::carried; ++k) {
      if (inner.input(k) != args.output(k)) __builtin_memcpy(args.output(k), inner.input(k), size_t(g.output_bytes[k]));
    }
    return nullptr;
  }
};

namespace calls {

template <class Flow, class... Blocks>
__attribute__((noinline)) const char* flow(void* opaque_frame, const Place* inputs, const Place* outputs, Place scratch,
                                           Blocks... blocks) {
  RunFrame& frame = *static_cast<RunFrame*>(opaque_frame);
  const char* failure = Flow::run({frame, inputs, outputs, static_cast<char*>(address(frame, scratch))}, blocks...);
  frame.times = frame.times_after((blocks.calls + ...));
  return failure;
}

}  // namespace calls
}  // namespace
}  // namespace nnc
