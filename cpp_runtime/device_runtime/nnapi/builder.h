// A graph of the core, while it grows. After a failure every call is harmless, so the error is checked only at the end.
#pragma once

#include "graph/model.h"

namespace nnc::rt::nnapi {

// Lets a braced list stand for tensors or for numbers. It lives until the end of the statement.
struct IntList : Span<const int32_t> {
  template <size_t n>
  IntList(const int32_t (&list)[n]) : Span(list, n) {}
  IntList(Span<const int32_t> list) : Span(list) {}
};

class Builder {
 public:
  Builder(Heap& heap, Error& error) : heap_(heap), error_(error) {}

  int32_t add(const TensorInfo& tensor);
  void add(Op op, IntList inputs, IntList outputs, const Options& options = {});
  int32_t add_input(const TensorInfo& tensor);

  // A new tensor like `source`, or a plain one of another type, for a node to write.
  int32_t like(int32_t source);
  int32_t like(int32_t source, Type type);

  // These copy their values.
  int32_t scalar(Type type, const void* value);
  int32_t vector(IntList values);

  // A node with one output, which is like its first input.
  int32_t apply(Op op, IntList inputs, const Options& options = {});
  int32_t convert(Op op, int32_t source, Type type);

  TensorInfo info(int32_t tensor) const { return tensor == kOmitted ? TensorInfo() : tensors_[size_t(tensor)]; }
  // Plans the graph so far, to learn a tensor's shape and, if it is constant, its contents, which are aligned.
  TensorInfo infer(int32_t tensor);

  Graph graph(Span<const int32_t> outputs) const { return {tensors_, nodes_, inputs_, outputs}; }

 private:
  int32_t constant(Type type, const Shape& shape, const void* contents);

  Heap& heap_;
  Error& error_;
  List<TensorInfo> tensors_;
  List<Node> nodes_;
  List<int32_t> inputs_;
};

}  // namespace nnc::rt::nnapi
