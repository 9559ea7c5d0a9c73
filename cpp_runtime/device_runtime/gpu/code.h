// An OpenCL program as it is written: the preambles that specialise the kernels, their arguments and their weights.
// opencl/kernels/common.cl has the contract, and nnc/backends/opencl makes the same choices ahead of time.
#pragma once

#include "base/heap.h"
#include "gpu/text.h"
#include "graph/tensor.h"
#include "target.h"

namespace nnc::rt::gpu {

constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
constexpr int vectors(int columns) { return divide_up(columns, 4); }

// The most of `rows` that a work item can take while the GPU stays busy, with `others` items for each tile.
int tile(int rows, int64_t others);
// The most work items over which a sum of `steps` is worth spreading, and how many of those `items` need.
int most_split(int steps);
int split_for(int items, int most);

// Where a tensor has the rows that a kernel counts, and how far apart its columns are.
struct Rows {
  int rank = 0;
  int extents[Shape::kMaxRank] = {}, strides[Shape::kMaxRank] = {};
  int step = 1, start = 0;

  static Rows at_pitch(int pitch) { return {1, {}, {pitch}}; }  // The first extent is never needed.
  void spell_index(int axis, Text& text) const;                 // Of `row`.
  void spell(Text& text) const;
  bool is_aligned() const;
};

// Describe a launch, passing the tensors in the kernel's order, and then call `launch`, which tells of any failure.
class Code {
 public:
  enum File { kConv, kWindow, kMap, kLines, kMatMul, kPad, kResize };

  struct Buffer {
    uint64_t offset, size;  // In `weights`.
  };
  struct Argument {
    const Tensor* tensor;  // Null for parameters.
    int buffer;            // 0 is the arena, and the others follow.
  };
  struct Launch {
    const char* kernel = nullptr;
    int items = 0, split = 1, group = 1;
    List<Argument> arguments;
  };

  explicit Code(Error& error) : error_(error) {}

  void define(const char* name, int value);
  void define(const char* name, const char* text);
  void define(const char* name, const Text& text);
  void input(const Tensor& tensor);
  void zero_input() { pass_new_buffer(&zero_, sizeof(float)); }  // A scalar.
  void operand(int number, const Tensor& tensor, const Rows& rows);
  void output(const Tensor& tensor, const Rows& rows);
  // Vectors that the kernel reads or writes lie this far apart.
  void distance(int elements) { aligned_ &= elements % 4 == 0; }
  // Zeros, to fill in before another argument is passed. Null on failure.
  template <class T>
  T* parameters(uint64_t count) {
    return reinterpret_cast<T*>(pass_new_buffer(nullptr, count * sizeof(T)));
  }
  template <class T>
  Span<T> temporary(size_t count) {
    return heap_.array<T>(count, error_);
  }
  bool launch(File file, int items, int split = 1);

  List<const char*> sources;  // The program, in pieces.
  List<Buffer> buffers;
  List<Launch> launches;
  Text weights;

 private:
  struct Variant {
    File file;
    const char *preamble, *name;
  };

  char* pass_new_buffer(const Tensor* tensor, uint64_t bytes);
  const char* kernel_for(File file);
  bool add_source(const Text& text);

  Error& error_;
  Heap heap_;
  List<Variant> variants_;
  List<Argument> constants_;
  Tensor zero_;
  Launch next_;
  Text defines_, undefines_, operands_;
  bool aligned_ = true;
};

}  // namespace nnc::rt::gpu
