// The compiler profiles its own graph, which fuses and splits otherwise than Circle's. So its operators are matched
// to layers by their kind, their sizes and their order. The convolutions and the outputs must all be accounted for,
// and any other layer that has no match counts as free.
#include <strings.h>

#include "cpu/selection.h"
#include "gpu/kernels.h"
#include "gpu/profile.h"

namespace nnc::rt::gpu {
namespace {

constexpr char kConv[] = "Conv";

// In the compiler's words. Null for a layer that is not looked for.
const char* kind_of(const Layer& layer) {
  if (layer.inputs.empty() || !layer.inputs[0] || layer.input().type != Type::kFloat32) return nullptr;
  if (is_filter(layer.op())) return layer.input(1).is_constant() ? kConv : nullptr;
  // clang-format off
  switch (layer.op()) {
    case Op::AVERAGE_POOL_2D: return "AveragePool";
    case Op::MAX_POOL_2D: return "MaxPool";
    case Op::CONCATENATION: return "Concat";
    case Op::TRANSPOSE: return "Transpose";
    case Op::SLICE: return "Slice";
    case Op::PAD: case Op::PADV2: return "Pad";
    case Op::MEAN: case Op::SUM: case Op::REDUCE_MAX: case Op::REDUCE_MIN: case Op::REDUCE_PROD: return "Reduce";
    case Op::SOFTMAX: case Op::LOG_SOFTMAX: return "Softmax";
    case Op::BATCH_MATMUL: return "MatMul";
    case Op::RESIZE_BILINEAR: case Op::RESIZE_NEAREST_NEIGHBOR: return "Resize";
    default: return expression_of(layer) ? "Formula" : nullptr;
  }
  // clang-format on
}

double multiply_adds(const Layer& layer) {
  if (kind_of(layer) != kConv) return 0;
  return double(layer.output().elements() / layer.output().shape.last()) * layer.input(1).elements();
}

bool is_like(const Entry& entry, const char* kind, int elements, double products) {
  const bool has_sizes = entry.elements == elements && entry.multiply_adds == products;
  return !strcmp(entry.kind, kind) && (has_sizes || entry.elements == Entry::kUnstated);
}

// A lone function goes by its own name, as Add for ADD.
bool describes(const Entry& entry, const Layer& layer, const char* kind) {
  const bool is_function = expression_of(layer) && !strcasecmp(entry.kind, name_of(layer.op()));
  return is_like(entry, is_function ? entry.kind : kind, layer.output().elements(), multiply_adds(layer));
}

bool has_outputs(Span<const Entry> entries, const Program& program) {
  for (const Tensor* output : program.outputs) {
    bool found = false;
    for (const Entry& entry : entries) found |= is_like(entry, "Output", output->elements(), 0);
    if (!found) return false;
  }
  return true;
}

// Such as a transposed convolution or a recurrent layer, of which the compiler makes some convolutions.
bool hides_convolutions(const Layer& layer) {
  if (layer.op() != Op::BATCH_MATMUL && (layer.is_view || kind_of(layer))) return false;
  for (const Tensor* x : layer.inputs) {
    if (x && x->is_constant() && x->type == Type::kFloat32 && x->shape.rank > 1) return true;
  }
  return false;
}

// Circle has a layer for each group of a grouped convolution. These share its time by their work. If every layer has
// its match, those that hide convolutions share what is left equally.
bool share_the_rest(Span<const Entry> entries, Span<bool> is_used, const Program& program, Span<bool> is_matched,
                    Profile& profile, Error& error) {
  Profile::Times total;
  double stated = 0, found = 0, hiding = 0;
  for (size_t k = 0; k < entries.size; ++k) {
    if (is_used[k] || strcmp(entries[k].kind, kConv)) continue;
    stated += entries[k].multiply_adds, total.cpu += entries[k].times.cpu, total.gpu += entries[k].times.gpu;
  }
  for (size_t k = 0; k < program.layers.size; ++k) {
    if (!is_matched[k]) found += multiply_adds(*program.layers[k]), hiding += hides_convolutions(*program.layers[k]);
  }
  if (stated != found && (found > 0 || hiding == 0)) {
    return error.invalid(entries.empty() || entries[0].elements != Entry::kUnstated
                             ? "it is of another model, or of other shapes: their convolutions differ"
                             : "it is of another model, or too old to be matched: it has no sizes");
  }
  for (size_t k = 0; k < program.layers.size; ++k) {
    const Layer& layer = *program.layers[k];
    const double part = is_matched[k] ? 0 : found > 0 ? multiply_adds(layer) : hides_convolutions(layer);
    const double whole = found > 0 ? found : hiding;
    if (part > 0) profile.layers[k] = {total.cpu * part / whole, total.gpu * part / whole};
  }
  return true;
}

}  // namespace

bool match_entries(Span<const Entry> entries, const Program& program, Profile& profile, Error& error) {
  Heap heap;
  const Span<bool> is_used = heap.array<bool>(entries.size, error);
  const Span<bool> is_matched = heap.array<bool>(program.layers.size, error);
  if (!is_used.data || !is_matched.data) return false;
  for (Profile::Times& times : profile.layers) times = {};
  for (int needs_name = 1; needs_name >= 0; --needs_name) {
    for (size_t number = 0; number < program.layers.size; ++number) {
      const Layer& layer = *program.layers[number];
      const char* const kind = kind_of(layer);
      for (size_t k = 0; kind && !is_matched[number] && k < entries.size; ++k) {
        if (is_used[k] || (needs_name && (!*entries[k].layer || strcmp(entries[k].layer, label_of(layer))))) continue;
        if (describes(entries[k], layer, kind)) {
          is_used[k] = is_matched[number] = true, profile.layers[number] = entries[k].times;
        }
      }
    }
  }
  return share_the_rest(entries, is_used, program, is_matched, profile, error) &&
         (has_outputs(entries, program) || error.invalid("it is of another model: their outputs differ"));
}

}  // namespace nnc::rt::gpu
