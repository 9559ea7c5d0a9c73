// Which layers the GPU can compute, and their launches.
#pragma once

#include "gpu/code.h"
#include "graph/operator.h"

namespace nnc::rt::gpu {

// One way to compute some operators. Its layers have one output and are of float32.
struct Kernel {
  bool (*takes)(const Layer& layer);
  bool (*write)(const Layer& layer, Code& code);
};

extern const Kernel kFilter, kPool, kFormula, kConcatenation, kTranspose, kSlice, kPad, kLines, kMatMul, kResize;

// A view can be on the GPU, and needs no launch.
bool has_kernel(const Layer& layer);
bool write_launches(const Layer& layer, Code& code);
// It computes nothing, so it is worth no crossing.
bool is_move(const Layer& layer);

// For the kernels. An expression in x0, x1 and ALPHA; null if the layer is not elementwise.
const char* expression_of(const Layer& layer);
// Defines FORMULA: the expression, and then the layer's activation.
void define_formula(const Layer& layer, const char* expression, Code& code);
// Passes the residual, if there is one, and the output, both in rows of `pitch`.
void end_with_epilogue(const Layer& layer, int pitch, Code& code);

}  // namespace nnc::rt::gpu
