#include "package/package.h"

#include <stdlib.h>

#include "package/circle.h"

namespace nnc::rt {
namespace {

constexpr uint64_t kLargestManifest = 1 << 24;
constexpr int kOwnVersion = 1;

const char* model_name(const Json& manifest, Error& error) {
  const Json &version = manifest["major-version"], &models = manifest["models"], &types = manifest["model-types"];
  if (version.kind != Json::kAbsent && !version.is("1") && version.number != 1) {
    error.unsupported("its major version is not 1; the package needs a newer runtime");
  } else if (models.kind != Json::kArray || models.items.empty() || models.items[0].kind != Json::kString) {
    error.invalid("it does not list `models`");
  } else if (models.items.size > 1) {
    error.unsupported("it connects %zu models, and the runtime runs one", models.items.size);
  } else if (!types.items.empty() && !types.items[0].is("circle") && !types.items[0].is("tflite")) {
    error.unsupported("its model has the type '%s', not circle or tflite", types.items[0].text);
  } else {
    return models.items[0].text;
  }
  return nullptr;
}

}  // namespace

bool require_checksum(const File& file, const Json& checksum, const char* way_out, Error& error) {
  return checksum.kind == Json::kAbsent || strtoul(checksum.text, nullptr, 16) == file.checksum() ||
         error.invalid("it does not have the checksum in the manifest, so it is damaged or was replaced; %s", way_out);
}

bool Package::read(const char* name, File& file, Error& error, uint64_t largest) {
  return (archive_.find(name, file, error, largest) && file.check(error)) || error.within("%s", name);
}

bool Package::read_contents(Error& error) {
  if (archive_.is_bare()) return read_circle(archive_.bare(), model_, heap_, error);
  File text;
  if (!read(kManifest, text, error, kLargestManifest)) return false;
  const Json* const manifest = parse_json(text.bytes, heap_, error);
  const char* const name = manifest ? model_name(*manifest, error) : nullptr;
  if (!name) return error.within(kManifest);
  if (const Json& own = (*manifest)["nnc"]; own["version"].number == kOwnVersion) {
    own_ = own;
  } else if (own.kind != Json::kAbsent) {
    log_note("using only the graph: the rest of the package needs a newer runtime");
  }
  is_written_by_nnc_ = (*manifest)["nnc"].kind != Json::kAbsent;
  if (const Json& configs = (*manifest)["configs"]; !configs.items.empty()) settings_file_ = configs.items[0].text;
  File file;
  if (!read(name, file, error)) return false;
  const char* const way_out =
      "copy the package again, or to keep this model repack it: nnc package THAT_FILE -o NEW.nnpackage";
  return (require_checksum(file, own_["model-checksum"], way_out, error) &&
          read_circle(file.bytes, model_, heap_, error)) ||
         error.within("%s", name);
}

Span<const Json> Package::listed(const char* key) const { return own_[key].items; }

bool Package::allows_shape(size_t input, const Shape& shape, Error& error) const {
  const TensorInfo& packaged = graph().tensors[graph().inputs[input]];
  if (shape == packaged.shape || !is_written_by_nnc_) return true;
  const auto item = [](Span<const Json> list, size_t k) { return k < list.size ? list[k].items : Span<const Json>(); };
  const Span<const Json> steps = item(listed("input-steps"), input), bounds = item(listed("input-bounds"), input);
  if (shape.rank != packaged.shape.rank) {
    error.unsupported("its number of axes is fixed");
  } else if (steps.size != size_t(shape.rank)) {
    error.unsupported("the package does not say which shapes its graph holds for");
  }
  for (int axis = 0; axis < shape.rank && error.kind() == Error::kNone; ++axis) {
    const int64_t change = int64_t(shape[axis]) - packaged.shape[axis];
    const int step = steps[axis].number >= 1 && steps[axis].number <= INT32_MAX ? int(steps[axis].number) : 0;
    if (change && !step) error.unsupported("the graph holds only for %d along axis %d", packaged.shape[axis], axis);
    if (step && change % step) error.unsupported("axis %d can change only by multiples of %d", axis, step);
    const Span<const Json> ends = item(bounds, size_t(axis));
    if (ends.size == 2 && (shape[axis] < ends[0].number || shape[axis] > ends[1].number)) {
      error.unsupported("the graph is known to hold only from %.0f to %.0f along axis %d", ends[0].number,
                        ends[1].number, axis);
    }
  }
  return error.kind() == Error::kNone ||
         error.within("input '%.100s' was packaged as %s, and for %s needs a package made with that --input-shape",
                      packaged.name, packaged.shape.text().chars, shape.text().chars);
}

}  // namespace nnc::rt
