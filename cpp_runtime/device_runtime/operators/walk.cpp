#include "operators/walk.h"

#include "operators/checks.h"

namespace nnc::rt {
namespace {

using Axis = Walk::Axis;

// In tiles, so that a transposition uses all of each cache line. The longer side of a tile is the inner loop.
template <size_t kSize>
void copy_elements(char* to, const char* from, Axis outer, Axis inner) {
  constexpr int kOuterTile = 16, kInnerTile = 256;
  if (inner.extent < smaller(outer.extent, kOuterTile)) {
    const Axis shorter = inner;
    inner = outer, outer = shorter;
  }
  const ptrdiff_t to_step = inner.strides[0] * ptrdiff_t(kSize), from_step = inner.strides[1] * ptrdiff_t(kSize);
  for (int top = 0, rows; (rows = smaller(outer.extent - top, kOuterTile)) > 0; top += rows) {
    for (int left = 0, columns; (columns = smaller(inner.extent - left, kInnerTile)) > 0; left += columns) {
      for (ptrdiff_t row = top; row < top + rows; ++row) {
        char* const target = to + row * outer.strides[0] * ptrdiff_t(kSize) + left * to_step;
        const char* const source = from + row * outer.strides[1] * ptrdiff_t(kSize) + left * from_step;
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < columns; ++i) memcpy(target + i * to_step, source + i * from_step, kSize);
      }
    }
  }
}

}  // namespace

int broadcast_stride(const Shape& shape, int axis, int rank) {
  const int own = axis - (rank - shape.rank);
  return own < 0 || shape[own] == 1 ? 0 : stride_of(shape, own);
}

void Walk::add(int extent, int stride0, int stride1, int stride2) {
  is_empty_ |= extent == 0;
  if (extent < 2) return;
  Axis axis = {extent, {stride0, stride1, stride2}};
  bool continues = rank_ > 0;
  for (int k = 0; k < kOperands && continues; ++k) {
    continues = axes_[rank_ - 1].strides[k] == int64_t(extent) * axis.strides[k];
  }
  if (continues) axis.extent *= axes_[--rank_].extent;
  axes_[rank_++] = axis;
}

void Walk::make_first_dense() {
  for (int axis = rank_ - 1, stride = 1; axis >= 0; stride *= axes_[axis--].extent) axes_[axis].strides[0] = stride;
}

Cursor::Cursor(const Walk& walk, int inner_axes)
    : walk_(walk), rank_(walk.rank_ - inner_axes), is_done_(walk.is_empty_) {
  memcpy(offsets_, walk.origins, sizeof offsets_);
}

void Cursor::operator++() {
  for (int k = rank_ - 1; k >= 0; --k) {
    const Axis& axis = walk_.axes_[k];
    const int move = indices_[k] + 1 < axis.extent ? 1 : -indices_[k];
    indices_[k] += move;
    for (int operand = 0; operand < Walk::kOperands; ++operand) offsets_[operand] += move * axis.strides[operand];
    if (move > 0) return;
  }
  is_done_ = true;
}

void copy_plane(void* to, const void* from, size_t size, Axis rows, Axis columns) {
  constexpr size_t kWorthACall = 16;
  if (columns.extent == 0) return;
  char* const target = static_cast<char*>(to);
  const char* const source = static_cast<const char*>(from);
  if (columns.strides[0] == 1 && columns.strides[1] == 1 && columns.extent * size >= kWorthACall) {
    for (ptrdiff_t row = 0, width = ptrdiff_t(size); row < rows.extent; ++row) {
      memcpy(target + row * rows.strides[0] * width, source + row * rows.strides[1] * width, columns.extent * size);
    }
    return;
  }
  const auto copier = size == 1   ? copy_elements<1>
                      : size == 2 ? copy_elements<2>
                      : size == 4 ? copy_elements<4>
                                  : copy_elements<8>;
  copier(target, source, rows, columns);
}

void copy(void* to, const void* from, size_t size, const Walk& walk) {
  const Axis rows = walk.inner(1), columns = walk.inner(0);
  for (Cursor at(walk, 2); at; ++at) {
    copy_plane(static_cast<char*>(to) + at[0] * size, static_cast<const char*>(from) + at[1] * size, size, rows,
               columns);
  }
}

void fill(void* to, const void* element, size_t size, int count) {
  if (count == 0) return;
  const char* const bytes = static_cast<const char*>(element);
  if (size == 1 || memcmp(bytes, bytes + 1, size - 1) == 0) {
    memset(to, bytes[0], count * size);
  } else {
    copy_plane(to, element, size, {}, {count, {1, 0}});
  }
}

bool plan_copy(Layer& layer, Walk source, Heap& heap, Error& error) {
  const Tensor& x = layer.input();
  if (!require_type(layer.output(), x.type, error)) return false;
  if (!kind_of(x)) return require_kind(x, kAnyKind, error);
  source.make_first_dense();
  const bool is_in_order = source.rank() == 0 || (source.rank() == 1 && source.inner(0).strides[1] == 1);
  layer.is_view = is_in_order && layer.output().elements() == x.elements();
  return (layer.context = heap.make<Walk>(error, source));
}

bool run_copy(const Layer& layer, void*, Error&) {
  copy(layer.output().data(), layer.input().data(), size_of(layer.input().type), *static_cast<Walk*>(layer.context));
  return true;
}

}  // namespace nnc::rt
