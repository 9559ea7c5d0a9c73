// A recurrent kernel with its results one after another in a single output, which is what kernel_driver.h checks.
#pragma once

#include "kernels/args.h"

namespace nnc {
namespace {

template <class Geometry, class Kernel>
struct JoinedResults : Kernel {
  void run(const Args& args, int begin, int end) const {
    const Geometry& g = this->g;
    float* const hidden = args.output() + g.steps * g.batch * g.width;
    void* const outputs[] = {args.output(), hidden, hidden + g.batch * g.width};
    Kernel::run({args.inputs, outputs, args.parameters, args.scratch}, begin, end);
  }
};

}  // namespace
}  // namespace nnc
