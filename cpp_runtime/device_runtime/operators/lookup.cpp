// Operators that take a tensor as a list of rows: lookups, hashes, shuffles and samples.
#include <math.h>
#include <string.h>

#include "operators/families.h"
#include "operators/fingerprint.h"
#include "operators/floats.h"
#include "operators/numbers.h"
#include "operators/walk.h"

namespace nnc::rt {
namespace {

size_t row_bytes(const Tensor& x) { return size_t(x.shape.product(1, x.shape.rank)) * size_of(x.type); }

void copy_row(const Tensor& from, int source, const Tensor& to, int target) {
  const size_t bytes = row_bytes(from);
  copy_bytes(to.data<char>() + size_t(target) * bytes, from.data<char>() + size_t(source) * bytes, bytes);
}

bool require_list(const Tensor& x, Error& error) {
  return require_type(x, Type::kInt32, error) && require_rank(x, 1, error);
}

bool require_rows(const Tensor& x, Error& error) {
  return x.shape.rank > 0 || error.invalid("'%s' is a scalar, and so has no rows", x.name);
}

// The output has one row of the table for each element of input 0.
bool set_rows_of(Layer& layer, const Tensor& table, Error& error) {
  if (!require_list(layer.input(), error) || !require_rows(table, error)) return false;
  layer.output().shape = table.shape;
  layer.output().shape[0] = layer.input().elements();
  return true;
}

// A table that is stored in 8 bits for a float model.
bool is_compressed(const Layer& layer) {
  const Tensor& table = layer.input(1);
  const bool has_row_scales =
      table.quantization.scales.size == 1 || (table.is_quantized() && table.quantization.axis == 0);
  return table.type == Type::kInt8 && has_row_scales && layer.output().type == Type::kFloat32;
}

bool infer_embedding(Layer& layer, Heap&, Error& error) {
  return (is_compressed(layer) || require_like(layer.output(), layer.input(1), error)) &&
         set_rows_of(layer, layer.input(1), error);
}

bool run_embedding(const Layer& layer, void*, Error& error) {
  const Tensor &table = layer.input(1), &output = layer.output();
  const int width = table.shape.product(1, table.shape.rank);
  for (int k = 0; k < output.shape[0]; ++k) {
    const int32_t row = layer.input().data<int32_t>()[k];
    if (row < 0 || row >= table.shape[0]) return error.invalid("a table of %d rows has no row %d", table.shape[0], row);
    if (is_compressed(layer)) {
      const Numbers stored =
          Numbers::stored(table).on_grid(table.quantization.scale(row), table.quantization.zero_point(row));
      stored.load(row * width, width, output.data<float>() + k * width);
    } else {
      copy_row(table, row, output, k);
    }
  }
  return true;
}

bool require_ascending(const Tensor& keys, Error& error) {
  const int32_t* const key = keys.data<int32_t>();
  for (int k = 1; k < keys.elements(); ++k) {
    if (key[k] < key[k - 1]) return error.invalid("the keys must ascend, but %d follows %d", key[k], key[k - 1]);
  }
  return true;
}

bool infer_hashtable(Layer& layer, Heap&, Error& error) {
  const Tensor &keys = layer.input(1), &table = layer.input(2);
  if (!require_list(keys, error) || !set_rows_of(layer, table, error)) return false;
  if (keys.elements() != table.shape[0])
    return error.invalid("it has %d keys for %d rows", keys.elements(), table.shape[0]);
  return require_like(layer.output(), table, error) && set_output(layer, 1, Type::kUint8, layer.input().shape, error) &&
         (!keys.is_constant() || require_ascending(keys, error));
}

// -1 if it is not there.
int find_key(const Tensor& keys, int32_t wanted) {
  for (int low = 0, high = keys.elements(); low < high;) {
    const int middle = low + (high - low) / 2;
    const int32_t key = keys.data<int32_t>()[middle];
    if (key == wanted) return middle;
    key < wanted ? low = middle + 1 : high = middle;
  }
  return -1;
}

bool run_hashtable(const Layer& layer, void*, Error& error) {
  const Tensor &keys = layer.input(1), &output = layer.output();
  if (!keys.is_constant() && !require_ascending(keys, error)) return false;
  if (output.bytes()) memset(output.data(), 0, size_t(output.bytes()));
  for (int k = 0; k < output.shape[0]; ++k) {
    const int row = find_key(keys, layer.input().data<int32_t>()[k]);
    layer.output(1).data<uint8_t>()[k] = row >= 0;
    if (row >= 0) copy_row(layer.input(2), row, output, k);
  }
  return true;
}

// The sparse kinds pack each hash function's bits into a number. Circle's has the function's own number above them.
enum Projection { kSparse = 1, kDense, kSparseUnnumbered };

bool infer_projection(Layer& layer, Heap&, Error& error) {
  const Tensor &seeds = layer.input(0), &input = layer.input(1);
  const int kind = layer.options.mode;
  if (kind < kSparse || kind > kSparseUnnumbered) return error.invalid("there is no projection of type %d", kind);
  if (!require_floats(seeds, 2, "the seeds", error) || !require_rows(input, error)) return false;
  if (seeds.shape[1] > 32) return error.invalid("a hash has up to 32 bits, not %d", seeds.shape[1]);
  // They take no memory, so a tiny file could ask for billions of hashes.
  if (input.shape[0] > 0 && input.elements() == 0) return error.invalid("the rows of '%s' are empty", input.name);
  layer.scratch_bytes = sizeof(float) + uint64_t(input.shape.product(1, input.shape.rank)) * size_of(input.type);
  return (!layer.optional(2) || require_floats(layer.optional(2), {1, {input.shape[0]}}, "the weights", error)) &&
         set_output(layer, 0, Type::kInt32, {1, {kind == kDense ? seeds.elements() : seeds.shape[0]}}, error);
}

// The sign of the weighted sum of the rows' fingerprints, each with the seed in front of it.
bool project(const Layer& layer, const float* seed, uint8_t* key) {
  const Tensor& input = layer.input(1);
  const size_t bytes = row_bytes(input);
  memcpy(key, seed, sizeof *seed);
  double sum = 0;
  for (int row = 0; row < input.shape[0]; ++row) {
    copy_bytes(key + sizeof *seed, input.data<char>() + size_t(row) * bytes, bytes);
    const double weight = layer.optional(2) ? layer.input(2).data<float>()[row] : 1;
    sum += weight * double(int64_t(fingerprint({key, sizeof *seed + bytes})));
  }
  return sum > 0;
}

bool run_projection(const Layer& layer, void* scratch, Error&) {
  const int bits = layer.options.mode == kDense ? 1 : layer.input().shape[1];
  for (int k = 0; k < layer.output().elements(); ++k) {
    uint32_t hash = layer.options.mode == kSparse ? uint32_t(k) : 0;
    for (int bit = 0; bit < bits; ++bit) {
      hash = hash << 1 | project(layer, layer.input().data<float>() + k * bits + bit, static_cast<uint8_t*>(scratch));
    }
    layer.output().data<int32_t>()[k] = int32_t(hash);
  }
  return true;
}

// (x, groups, axis)
bool infer_shuffle(Layer& layer, Heap& heap, Error& error) {
  const Shape& shape = layer.output().shape = layer.input().shape;
  if (!require_parameters(layer, 1, "ii", error) || !require_like(layer.output(), layer.input(), error)) return false;
  int axis;
  if (!read_axis(layer.input(2), shape.rank, axis, error)) return false;
  const Lines lines(shape, axis);
  const int groups = integer_at(layer, 1);
  if (groups < 1 || lines.extent % groups)
    return error.invalid("%d channels do not make %d groups", lines.extent, groups);
  Walk source;
  if (shape.elements()) {
    source.add(lines.outer, 0, lines.extent * lines.inner);
    source.add(lines.extent / groups, 0, lines.inner);
    source.add(groups, 0, lines.extent / groups * lines.inner);
    source.add(lines.inner, 0, 1);
  }
  return plan_copy(layer, source, heap, error);
}

// (logits, samples, seeds). The same seeds give the same samples.
bool infer_multinomial(Layer& layer, Heap&, Error& error) {
  const Tensor& logits = layer.input();
  if (!require_floats(logits, 2, "the logits", error) || !require_parameters(layer, 1, "i", error)) return false;
  if (!require_list(layer.input(2), error) || !require_shape(layer.input(2), {1, {2}}, "the seeds", error))
    return false;
  if (logits.shape[1] == 0) return error.invalid("it has no classes to draw from");
  layer.scratch_bytes = sizeof(double) * uint64_t(logits.shape[1]);
  return set_output(layer, 0, Type::kInt32, {2, {logits.shape[0], integer_at(layer, 1)}}, error);
}

// SplitMix64, as a number in [0, 1).
double draw(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return double((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

bool run_multinomial(const Layer& layer, void* scratch, Error& error) {
  const int classes = layer.input().shape[1], samples = layer.output().shape[1];
  double* const cumulative = static_cast<double*>(scratch);
  uint64_t state;
  memcpy(&state, layer.input(2).data(), sizeof state);
  for (int row = 0; row < layer.output().shape[0]; ++row) {
    const float* const logits = layer.input().data<float>() + row * classes;
    double highest = -INFINITY, total = 0;
    for (int k = 0; k < classes; ++k) highest = isfinite(logits[k]) ? fmax(highest, logits[k]) : highest;
    for (int k = 0; k < classes; ++k) cumulative[k] = total += isfinite(logits[k]) ? exp(logits[k] - highest) : 0;
    if (total == 0) return error.invalid("row %d has no finite logit", row);
    for (int sample = 0; sample < samples; ++sample) {
      const double point = draw(state) * total;
      int low = 0;
      for (int high = classes - 1; low < high;) {
        const int middle = low + (high - low) / 2;
        cumulative[middle] <= point ? low = middle + 1 : high = middle;
      }
      layer.output().data<int32_t>()[row * samples + sample] = low;
    }
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::EMBEDDING_LOOKUP, 2, 2, 1, infer_embedding, run_embedding},
    {Op::HASHTABLE_LOOKUP, 3, 3, 2, infer_hashtable, run_hashtable},
    {Op::LSH_PROJECTION, 2, 3, 1, infer_projection, run_projection},
    {Op::CHANNEL_SHUFFLE, 3, 3, 1, infer_shuffle, run_copy},
    {Op::RANDOM_MULTINOMIAL, 3, 3, 1, infer_multinomial, run_multinomial},
};

}  // namespace

const Family kLookup = kOperators;

}  // namespace nnc::rt
