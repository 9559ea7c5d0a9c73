// A sparse tensor is a tree with a level for each axis, in the traversal order, and the values as its leaves. A level
// is dense, or lists each node's children in compressed rows. Axis rank + k lies within a block of axis block_map[k].
#include "package/sparse.h"

#include "package/bytes.h"

namespace nnc::rt {
namespace {

enum { kTraversalOrder, kBlockMap, kLevels };
enum { kIsCompressed, kDenseSize, kSegmentsType, kIndicesType = 4 };

constexpr size_t kMostLevels = 2 * Shape::kMaxRank;

// A union of vectors of int32, uint16 and uint8.
class Numbers {
 public:
  Numbers() = default;
  Numbers(Table level, int type_field) {
    const Table table = level.table(type_field + 1);
    const int type = level.get<uint8_t>(type_field);
    if (type == 1) wide_ = table.array<uint32_t>(0);
    if (type == 2) half_ = table.array<uint16_t>(0);
    if (type == 3) narrow_ = table.array<uint8_t>(0);
  }
  size_t size() const { return wide_.size + half_.size + narrow_.size; }
  size_t operator[](size_t k) const { return wide_.size ? wide_[k] : half_.size ? half_[k] : narrow_[k]; }

 private:
  Span<uint32_t> wide_;
  Span<uint16_t> half_;
  Span<uint8_t> narrow_;
};

struct Level {
  size_t extent = 0, stride = 0;  // In elements of the dense tensor.
  bool is_compressed = false;
  Numbers segments, indices;

  // From the number of its nodes to that of their children.
  bool count_children(uint64_t& nodes) const {
    if (!is_compressed) return (nodes *= extent) <= INT32_MAX;
    if (segments.size() != nodes + 1 || segments[0] != 0 || segments[size_t(nodes)] != indices.size()) return false;
    for (size_t k = 0; k < nodes; ++k) {
      if (segments[k] > segments[k + 1]) return false;
    }
    for (size_t k = 0; k < indices.size(); ++k) {
      if (indices[k] >= extent) return false;
    }
    return nodes = indices.size(), true;
  }
};

struct Tree {
  Level levels[kMostLevels];
  size_t depth = 0;

  bool read(Table sparsity, const Shape& shape, uint64_t& leaves) {
    const Span<uint32_t> order = sparsity.array<uint32_t>(kTraversalOrder),
                         blocked = sparsity.array<uint32_t>(kBlockMap);
    const Tables tables = sparsity.tables(kLevels);
    const size_t rank = size_t(shape.rank);
    depth = order.size;
    if (depth > kMostLevels || depth != tables.size() || depth != rank + blocked.size) return false;
    Level* by_axis[kMostLevels] = {};
    for (size_t k = 0; k < depth; ++k) {
      if (order[k] >= depth || by_axis[order[k]]) return false;
      const Table table = tables[k];
      levels[k] = {
          table.get<uint32_t>(kDenseSize), 0, table.flag(kIsCompressed), {table, kSegmentsType}, {table, kIndicesType}};
      by_axis[order[k]] = &levels[k];
    }
    for (int axis = 0; axis < shape.rank; ++axis) {
      by_axis[axis]->extent = size_t(shape[axis]), by_axis[axis]->stride = size_t(shape.product(axis + 1, shape.rank));
    }
    for (size_t k = 0; k < blocked.size; ++k) {
      Level& inner = *by_axis[rank + k];
      if (blocked[k] >= rank || inner.extent == 0 || by_axis[blocked[k]]->extent % inner.extent) return false;
      Level& outer = *by_axis[blocked[k]];
      inner.stride = outer.stride, outer.extent /= inner.extent, outer.stride *= inner.extent;
    }
    leaves = 1;
    for (size_t k = 0; k < depth; ++k) {
      if (!levels[k].count_children(leaves)) return false;
    }
    return true;
  }

  void scatter(size_t level, size_t node, const uint8_t* values, uint8_t* dense, size_t element) const {
    if (level == depth) return void(memcpy(dense, values + node * element, element));
    const Level& here = levels[level];
    const size_t first = here.is_compressed ? here.segments[node] : node * here.extent;
    const size_t end = here.is_compressed ? here.segments[node + 1] : first + here.extent;
    for (size_t child = first; child < end; ++child) {
      const size_t index = here.is_compressed ? here.indices[child] : child - first;
      scatter(level + 1, child, values, dense + index * here.stride * element, element);
    }
  }
};

}  // namespace

bool densify(Table sparsity, TensorInfo& tensor, Heap& heap, Error& error) {
  const size_t element = size_of(tensor.type);
  Tree tree;
  uint64_t leaves = 0;
  if (!tensor.shape.is_valid() || !tree.read(sparsity, tensor.shape, leaves) ||
      leaves * element != tensor.contents.size) {
    return error.invalid("the description of the sparse tensor '%s' is inconsistent", tensor.name);
  }
  uint8_t* const dense = static_cast<uint8_t*>(heap.bytes(tensor.bytes(), error));
  if (!dense) return false;
  if (leaves) tree.scatter(0, 0, tensor.contents.data, dense, element);
  tensor.contents = {dense, size_t(tensor.bytes())};
  return true;
}

}  // namespace nnc::rt
