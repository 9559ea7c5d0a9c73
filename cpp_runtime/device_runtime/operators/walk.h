// Stepping through up to three tensors at once, each with its own strides. Offsets and strides count elements.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

inline int stride_of(const Shape& shape, int axis) { return shape.product(axis + 1, shape.rank); }
// Along `axis` of a result of `rank` axes, to which the shape is broadcast.
int broadcast_stride(const Shape& shape, int axis, int rank);

class Walk {
 public:
  static constexpr int kOperands = 3, kMostAxes = 2 * Shape::kMaxRank;

  struct Axis {
    int extent = 1;
    int strides[kOperands] = {};
  };

  int origins[kOperands] = {};

  // The outermost comes first. The product of the extents other than 0 must fit an int.
  void add(int extent, int stride0, int stride1 = 0, int stride2 = 0);
  // Gives operand 0, whose strides were 0, those of a tensor in the walk's own order.
  void make_first_dense();

  int rank() const { return rank_; }
  // Counts from the innermost. Beyond the outermost there are axes of extent 1.
  Axis inner(int k) const { return k < rank_ ? axes_[rank_ - 1 - k] : Axis(); }

 private:
  friend class Cursor;

  Axis axes_[kMostAxes];
  int rank_ = 0;
  bool is_empty_ = false;
};

// The places of a walk, but for some innermost axes, which are the caller's loops.
class Cursor {
 public:
  Cursor(const Walk& walk, int inner_axes);
  explicit operator bool() const { return !is_done_; }
  void operator++();
  int operator[](int operand) const { return offsets_[operand]; }

 private:
  const Walk& walk_;
  int rank_, indices_[Walk::kMostAxes] = {}, offsets_[Walk::kOperands];
  bool is_done_;
};

// These copy elements of `size` bytes from operand 1 to operand 0.
void copy_plane(void* to, const void* from, size_t size, Walk::Axis rows, Walk::Axis columns);
void copy(void* to, const void* from, size_t size, const Walk& walk);

void fill(void* to, const void* element, size_t size, int count);

// For an operator that is one such copy from input 0. Its shape rule ends with the first, and its kernel is the second.
bool plan_copy(Layer& layer, Walk source, Heap& heap, Error& error);
bool run_copy(const Layer& layer, void* scratch, Error& error);

// A tensor as lines along one axis.
struct Lines {
  int outer, extent, inner;

  Lines(const Shape& shape, int axis)
      : outer(shape.product(0, axis)), extent(shape[axis]), inner(stride_of(shape, axis)) {}
  int count() const { return outer * inner; }
  // The others follow at steps of `inner`.
  int first(int line) const { return line / inner * extent * inner + line % inner; }
};

}  // namespace nnc::rt
