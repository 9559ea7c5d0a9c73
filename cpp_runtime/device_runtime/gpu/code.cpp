#include "gpu/code.h"

#include "opencl_sources.h"

namespace nnc::rt::gpu {
namespace {

// In the order of Code::File.
constexpr struct {
  const char *name, *source;
} kFiles[] = {{"conv", conv_cl},     {"window", window_cl}, {"map", map_cl},      {"lines", lines_cl},
              {"matmul", matmul_cl}, {"pad", pad_cl},       {"resize", resize_cl}};

}  // namespace

int tile(int rows, int64_t others) {
  int pixels = 4;
  while (pixels > 1 && (pixels > rows || divide_up(rows, pixels) * others < kBusyItems)) pixels /= 2;
  return pixels;
}

int most_split(int steps) {
  int split = kMostSplit;
  while (split > 1 && split > steps / kFewestSplitSteps) split /= 2;
  return split;
}

int split_for(int items, int most) {
  int split = 1;
  while (split < most && items * split < kBusyItems) split *= 2;
  return split;
}

void Rows::spell_index(int axis, Text& text) const {
  int below = 1;
  for (int k = axis + 1; k < rank; ++k) below *= extents[k];
  text.add("row / %d", below);
  if (axis) text.add(" %% %d", extents[axis]);
}

void Rows::spell(Text& text) const {
  for (int axis = 0; axis < rank; ++axis) spell_index(axis, text), text.add(" * %d + ", strides[axis]);
  text.add("%d", start);
}

bool Rows::is_aligned() const {
  int all = start;
  for (const int stride : strides) all |= stride;
  return step != 1 || all % 4 == 0;
}

void Code::define(const char* name, int value) {
  Text text;
  text.add("%d", value);
  define(name, text);
}

void Code::define(const char* name, const Text& text) {
  if (text.check(error_)) define(name, text.chars());
}

void Code::define(const char* name, const char* text) {
  defines_.add("#define %s %s\n", name, text);
  undefines_.add("#undef %.*s\n", int(strcspn(name, "(")), name);
}

char* Code::pass_new_buffer(const Tensor* tensor, uint64_t bytes) {
  const Buffer buffer = {weights.size(), bytes};
  char* const room = weights.extend(bytes);
  const bool added = weights.check(error_) && buffers.add(buffer, heap_, error_) &&
                     next_.arguments.add({tensor, int(buffers.size)}, heap_, error_);
  return added ? room : nullptr;
}

void Code::input(const Tensor& tensor) {
  int buffer = 0;
  for (const Argument& known : constants_) buffer = known.tensor == &tensor ? known.buffer : buffer;
  if (buffer || !tensor.is_constant()) {
    next_.arguments.add({&tensor, buffer}, heap_, error_);
  } else if (char* const room = pass_new_buffer(&tensor, tensor.bytes())) {
    memcpy(room, tensor.data(), size_t(tensor.bytes()));
    constants_.add({&tensor, int(buffers.size)}, heap_, error_);
  }
}

void Code::operand(int number, const Tensor& tensor, const Rows& rows) {
  input(tensor);
  operands_.add("DO(x%d, ", number), rows.spell(operands_), operands_.add(", %d) ", rows.step);
  aligned_ &= rows.is_aligned();
}

void Code::output(const Tensor& tensor, const Rows& rows) {
  input(tensor);
  Text row;
  rows.spell(row);
  define("EACH_OPERAND(DO)", operands_), define("Y_ROW", row), define("Y_STEP", rows.step);
  aligned_ &= rows.is_aligned();
}

bool Code::add_source(const Text& text) {
  const char* const copy = text.check(error_) ? heap_.text(text.chars(), text.size(), error_) : nullptr;
  return copy && sources.add(copy, heap_, error_);
}

// Equal layers share one.
const char* Code::kernel_for(File file) {
  for (const Variant& variant : variants_) {
    if (variant.file == file && !strcmp(variant.preamble, defines_.chars())) return variant.name;
  }
  if (sources.empty() && !(sources.add("#define HALF 0\n", heap_, error_) && sources.add(common_cl, heap_, error_))) {
    return nullptr;
  }
  Text name;
  name.add("%s_%zu", kFiles[file].name, variants_.size);
  const Variant variant = {file, heap_.text(defines_.chars(), defines_.size(), error_),
                           heap_.text(name.chars(), name.size(), error_)};
  define("NAME", name);
  const bool added = variant.preamble && variant.name && variants_.add(variant, heap_, error_) &&
                     add_source(defines_) && sources.add(kFiles[file].source, heap_, error_) && add_source(undefines_);
  return added ? variant.name : nullptr;
}

bool Code::launch(File file, int items, int split) {
  next_.items = items, next_.split = split;
  while (next_.group < smaller(items, smaller(kGroup, kLargestGroup / split))) next_.group *= 2;
  define("ITEMS", items), define("SPLIT", split), define("GROUP", next_.group), define("ALIGNED", aligned_);
  const bool added = defines_.check(error_) && (next_.kernel = kernel_for(file)) && launches.add(next_, heap_, error_);
  next_ = {}, aligned_ = true;
  defines_.clear(), undefines_.clear(), operands_.clear();
  return added && error_.kind() == Error::kNone;
}

}  // namespace nnc::rt::gpu
