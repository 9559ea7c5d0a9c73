// A model as Circle or NNAPI describes it. It owns nothing, and nothing in it is trusted before `verify`.
#pragma once

#include "base/heap.h"
#include "graph/op_codes.h"
#include "graph/options.h"
#include "graph/tensor.h"

namespace nnc::rt {

constexpr int32_t kOmitted = -1;  // In place of an optional input.

struct Node {
  Op op = Op::CUSTOM;
  Span<const int32_t> inputs, outputs;  // Indices of the graph's tensors.
  Options options;
  const char* custom_code = "";
  Span<const uint8_t> custom_options;
};

struct Graph {
  Span<TensorInfo> tensors;
  Span<Node> nodes;  // In the order that they run in.
  Span<const int32_t> inputs, outputs;
};

// What a signature calls a tensor of the main graph.
struct PortName {
  const char* name;
  int32_t tensor;
};

struct Model {
  Span<Graph> graphs;  // The main one, and the bodies of branches and loops.
  int main = 0;
  Span<PortName> input_names = {}, output_names = {};
};

// Checks the indices, the order of the nodes, the types, the quantization and the sizes of the stored tensors.
bool verify(const Model& model, Error& error);

}  // namespace nnc::rt
