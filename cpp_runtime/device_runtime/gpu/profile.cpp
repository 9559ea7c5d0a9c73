#include "gpu/profile.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "gpu/text.h"
#include "opencl/binary_cache.h"
#include "package/json.h"
#include "target.h"

namespace nnc::rt::gpu {
namespace {

constexpr char kFormat[] = "nnc-profile", kOwnModel[] = "runtime:";
constexpr int kFormatVersion = 1;
constexpr off_t kLargestFile = 256 << 20;

struct Fingerprint {
  char chars[sizeof kOwnModel + 16];

  // Of all that decides the times: operators, types and wiring. A model keeps it when it is trained again.
  explicit Fingerprint(const Program& program) {
    opencl::Hash hash;
    const auto add = [&](int32_t number) { hash.add(reinterpret_cast<const char*>(&number), sizeof number); };
    const auto add_tensor = [&](const Tensor* tensor) {
      if (!tensor) return add(kOmitted);
      add(tensor->is_constant() ? kOmitted : tensor->index), add(int(tensor->type)), add(tensor->shape.rank);
      for (int axis = 0; axis < tensor->shape.rank; ++axis) add(tensor->shape[axis]);
    };
    for (const Layer* layer : program.layers) {
      add(int(layer->op())), add(layer->options.filter_h), add(layer->options.filter_w), add_tensor(layer->residual);
      for (const Tensor* input : layer->inputs) add_tensor(input);
      for (const Tensor* output : layer->outputs) add_tensor(output);
    }
    snprintf(chars, sizeof chars, "%s%016llx", kOwnModel, static_cast<unsigned long long>(hash.value));
  }
};

bool read_amount(const Json& object, const char* key, double& amount, Error& error) {
  const Json& value = object[key];
  amount = value.number;
  return (value.kind == Json::kNumber && amount >= 0 && amount < 1e30) ||
         error.invalid("it is damaged: %s is not a number from 0 up", key);
}

bool read_entry(const Json& json, Entry& entry, Error& error) {
  entry = {json["layer"].text, json["operator"].text, {0, kNever}, Entry::kUnstated, Entry::kUnstated};
  return read_amount(json, "cpu_us", entry.times.cpu, error) &&
         (json["opencl_us"].kind == Json::kNull || read_amount(json, "opencl_us", entry.times.gpu, error)) &&
         (json["elements"].kind == Json::kAbsent || (read_amount(json, "elements", entry.elements, error) &&
                                                     read_amount(json, "multiply_adds", entry.multiply_adds, error)));
}

bool check_header(const Json& json, const char* device, Error& error) {
  if (!json["format"].is(kFormat)) return error.invalid("it is not a profile of nnc's");
  if (json["format_version"].kind != Json::kNumber || json["format_version"].number != kFormatVersion) {
    return error.unsupported("its format's version is not %d, which this runtime reads", kFormatVersion);
  }
  if (!json["target"].is(NNC_TARGET_NAME)) {
    return error.invalid("it was measured on another device: %.60s, not %s", json["target"].text, NNC_TARGET_NAME);
  }
  if (const Json& named = json["opencl_device"]; named.kind != Json::kNull && !named.is(device)) {
    return error.invalid("it was measured on another device: %.130s, not %.130s", named.text, device);
  }
  return json["gpu_precision"].is("float32") ||
         error.invalid("it was not measured in float32, as the runtime computes");
}

// Names in a model are any bytes, and JSON's are Unicode. Those beyond ASCII only label an entry, and are replaced.
void add_string(Text& text, const char* string, bool is_utf8 = false) {
  text.add("\"");
  for (const char* at = string; *at; ++at) {
    const uint8_t byte = uint8_t(*at);
    const bool is_escaped = byte < ' ' || byte == '"' || byte == '\\';
    text.add(is_escaped ? "\\u%04x" : "%c", byte < 0x80 || is_utf8 ? byte : '?');
  }
  text.add("\"");
}

// The decimal point of printf is the locale's.
void add_amount(Text& text, const char* before, double amount) {
  if (amount == kNever) return text.add("%snull", before);
  const long long thousandths = static_cast<long long>(amount * 1000 + 0.5);
  text.add("%s%lld.%03lld", before, thousandths / 1000, thousandths % 1000);
}

// Under another name first, so that a failure leaves the old file.
bool replace_file(const char* path, const Text& text, Error& error) {
  Text partial;
  partial.add("%s.%d.%p", path, int(getpid()), static_cast<const void*>(&text));
  if (!text.check(error) || !partial.check(error)) return false;
  FILE* const file = fopen(partial.chars(), "wbxe");
  const bool written = file && fwrite(text.chars(), text.size(), 1, file) == 1 && !fflush(file) && !fsync(fileno(file));
  if (file && !fclose(file) && written && !rename(partial.chars(), path)) return true;
  error.invalid("cannot write the profile %.300s: %s", path, strerror(errno));
  if (file) unlink(partial.chars());
  return false;
}

}  // namespace

bool read_profile(Span<const uint8_t> text, const Program& program, const char* device, Profile& profile,
                  Error& error) {
  Heap heap;
  const Json* const parsed = parse_json(text, heap, error);
  if (!parsed || !check_header(*parsed, device, error)) return false;
  const Json &json = *parsed, &operators = json["operators"];
  double threads = 0;
  if (!read_amount(json["transfer"], "latency_us", profile.latency, error) ||
      !read_amount(json["transfer"], "bytes_per_us", profile.bytes_per_us, error) ||
      (json["threads"].kind != Json::kNull && !read_amount(json, "threads", threads, error))) {
    return false;
  }
  if (profile.bytes_per_us < 1e-30) return error.invalid("it is damaged: transfers move no bytes");
  if (operators.kind != Json::kArray) return error.invalid("it is damaged: it has no list of operators");
  profile.threads = int(smaller<double>(threads, INT32_MAX));
  const Span<Entry> entries = heap.array<Entry>(operators.items.size, error);
  if (!entries.data) return false;
  for (size_t k = 0; k < entries.size; ++k) {
    if (!read_entry(operators.items[k], entries[k], error)) return false;
  }
  if (strncmp(json["model"].text, kOwnModel, strlen(kOwnModel))) return match_entries(entries, program, profile, error);
  if (!json["model"].is(Fingerprint(program).chars) || entries.size != program.layers.size) {
    return error.invalid("it is of another model, or of this one under other shapes or another version of the runtime");
  }
  for (size_t k = 0; k < entries.size; ++k) profile.layers[k] = entries[k].times;
  return true;
}

bool load_profile(const char* path, const Program& program, const char* device, Profile& profile, Error& error) {
  struct stat status;
  if (stat(path, &status)) return error.invalid("%s", strerror(errno));
  if (!S_ISREG(status.st_mode) || status.st_size > kLargestFile) return error.invalid("it is not a profile of nnc's");
  Heap heap;
  const Span<uint8_t> text = heap.array<uint8_t>(size_t(status.st_size), error);
  FILE* const file = text.data ? fopen(path, "rbe") : nullptr;
  if (!file) return error.invalid("%s", strerror(errno));
  const size_t size = fread(text.data, 1, text.size, file);
  fclose(file);
  return read_profile({text.data, size}, program, device, profile, error);
}

bool save_profile(const char* path, const Program& program, const char* device, const Profile& profile, Error& error) {
  Text text;
  text.add("{\n \"format\": \"%s\", \"format_version\": %d,\n", kFormat, kFormatVersion);
  text.add(" \"model\": \"%s\", \"target\": \"%s\",\n", Fingerprint(program).chars, NNC_TARGET_NAME);
  text.add(" \"gpu_precision\": \"float32\", \"threads\": %d, \"opencl_device\": ", profile.threads);
  add_string(text, device, true);
  add_amount(text, ",\n \"transfer\": {\"latency_us\": ", profile.latency);
  add_amount(text, ", \"bytes_per_us\": ", profile.bytes_per_us);
  text.add("},\n \"operators\": [");
  for (size_t k = 0; k < program.layers.size; ++k) {
    text.add("%s\n  {\"layer\": ", k ? "," : ""), add_string(text, label_of(*program.layers[k]));
    text.add(", \"operator\": \"%s\"", name_of(program.layers[k]->op()));
    add_amount(text, ", \"cpu_us\": ", profile.layers[k].cpu);
    add_amount(text, ", \"opencl_us\": ", profile.layers[k].gpu), text.add("}");
  }
  text.add("\n ]\n}\n");
  return replace_file(path, text, error);
}

}  // namespace nnc::rt::gpu
