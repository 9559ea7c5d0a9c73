#include "gpu/settings.h"

#include <stdio.h>
#include <string.h>

#include "base/switch.h"

extern "C" char** environ;

namespace nnc::rt {
namespace {

constexpr char kOpPrefix[] = "OP_BACKEND_", kEnvironmentPrefix[] = "NNC_";

constexpr Op kOps[] = {
#define NNC_ELEMENT(name, code) Op::name,
    NNC_OP_CODES(NNC_ELEMENT)
#undef NNC_ELEMENT
};

// onert's names that are not just Circle's in other capitals.
constexpr struct {
  const char *name, *members;
} kFamilies[] = {
    {"ArgMinMax", "ARG_MIN ARG_MAX"},
    {"AvgPool2D", "AVERAGE_POOL_2D"},
    {"BinaryArithmetic", "ADD SUB MUL DIV"},
    {"Comparison", "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"},
    {"Concat", "CONCATENATION"},
    {"ElementwiseActivation", "ELU GELU LEAKY_RELU LOGISTIC RELU RELU6 RELU_N1_TO_1 TANH"},
    {"ElementwiseBinary", "FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM"},
    {"ElementwiseUnary", "ABS CAST COS DEQUANTIZE EXP FLOOR LOG LOGICAL_NOT NEG QUANTIZE ROUND RSQRT SIN SQRT SQUARE"},
    {"Pool2D", "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D"},
    {"Reduce", "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD"},
    {"Reverse", "REVERSE_V2"},
};

bool is_among(Span<const char> word, const char* words) {
  for (size_t length; *words; words += length + (words[length] == ' ')) {
    length = strcspn(words, " ");
    if (length == word.size && !memcmp(words, word.data, length)) return true;
  }
  return false;
}

Span<const char> whole(const char* text) { return {text, strlen(text)}; }

const char* after(const char* prefix, const char* text) {
  return strncmp(text, prefix, strlen(prefix)) ? nullptr : text + strlen(prefix);
}

bool same_letters(const char* a, const char* b) {
  for (;; ++a, ++b) {
    a += strspn(a, "_"), b += strspn(b, "_");
    if ((*a | 0x20) != (*b | 0x20) || !*a || !*b) return !*a && !*b;
  }
}

bool names(const char* name, Op op) {
  for (const auto& family : kFamilies) {
    if (!strcmp(name, family.name)) return is_among(whole(name_of(op)), family.members);
  }
  return same_letters(name, name_of(op));
}

const char* name_of(Backend backend) { return backend == Backend::kOpenCl ? "opencl" : "cpu"; }

bool read_backend(Span<const char> name, Backend& backend, Error& error) {
  if (is_among(name, "cpu acl_neon ruy xnnpack")) return backend = Backend::kCpu, true;
  if (is_among(name, "opencl acl_cl gpu_cl")) return backend = Backend::kOpenCl, true;
  return error.invalid("there is no backend '%.*s'; there are cpu and opencl", int(smaller<size_t>(name.size, 100)),
                       name.data);
}

}  // namespace

bool BackendSettings::set_available(const char* backends, Error& error) {
  Backend first = Backend::kUnset, backend = first;
  bool both = false;
  for (const char* rest = backends; *rest; rest += *rest == ';') {
    const Span<const char> name(rest, strcspn(rest, ";"));
    rest += name.size;
    if (name.empty() || is_among(name, "bcq ggml trix")) continue;  // As onert skips those that it was built without.
    if (!read_backend(name, backend, error)) return false;
    if (first == Backend::kUnset) first = backend;
    both |= backend != first;
  }
  if (first == Backend::kUnset) return error.invalid("'%.100s' names neither cpu nor opencl", backends);
  first_ = first, only_ = both ? Backend::kUnset : first, names_both_ = both;
  return true;
}

bool BackendSettings::set_op_backend(const char* op, const char* backend, Error& error) {
  Backend chosen = Backend::kUnset;
  if (!read_backend(whole(backend), chosen, error)) return false;
  if (!strcmp(op, "ALLOPS")) return all_ops_ = chosen, true;
  bool found = false;
  for (const Op each : kOps) {
    if (!names(op, each)) continue;
    found = true;
    if (size_t(each) < kPinnable) pins_[size_t(each)] = chosen;
  }
  return found || error.invalid("there is no operator '%.100s'; use Circle's names, such as CONV_2D", op);
}

bool BackendSettings::has(const char* key) {
  return after(kOpPrefix, key) || is_among(whole(key), "BACKENDS USE_SCHEDULER PROFILING_MODE PROFILE");
}

bool BackendSettings::set(const char* key, const char* value, Error& error) {
  if (const char* const op = after(kOpPrefix, key)) return set_op_backend(op, value, error);
  if (!strcmp(key, "BACKENDS")) return set_available(value, error);
  if (!strcmp(key, "PROFILING_MODE")) return read_switch(key, value, profiling_, error);
  if (!strcmp(key, "USE_SCHEDULER")) {
    bool on = false;
    return read_switch(key, value, on, error) && (scheduler_ = on ? Switch::kOn : Switch::kOff, true);
  }
  if (strcmp(key, "PROFILE")) return error.invalid("there is no setting '%.100s'", key);
  if (strlen(value) >= sizeof profile_path_) return error.invalid("the profile's path is too long");
  return strcpy(profile_path_, value);
}

// onert's own variables come first, so that those with the prefix override them. PROFILE is not one of onert's.
bool BackendSettings::read_environment(Error& error) {
  constexpr const char* kPrefixes[] = {"", kEnvironmentPrefix};
  for (const char* const prefix : kPrefixes) {
    for (char** entry = environ; entry && *entry; ++entry) {
      const char *const name = after(prefix, *entry), *const equals = name ? strchr(name, '=') : nullptr;
      if (!equals || !equals[1]) continue;
      char key[80];
      snprintf(key, sizeof key, "%.*s", int(equals - name), name);
      if (!has(key) || (!*prefix && !strcmp(key, "PROFILE"))) continue;
      if (!set(key, equals + 1, error)) return error.within("$%s%s", prefix, key);
    }
  }
  return true;
}

void BackendSettings::complete(const BackendSettings& defaults) {
  const auto take = [&](auto change) {
    BackendSettings changed = *this;
    change(changed);
    if (Error ignored; changed.check(ignored)) *this = changed;
  };
  if (only_ == Backend::kUnset && !names_both_) {
    take([&](auto& own) {
      own.first_ = defaults.first_, own.only_ = defaults.only_, own.names_both_ = defaults.names_both_;
    });
  }
  if (scheduler_ == Switch::kUnset && !*profile_path_) take([&](auto& own) { own.scheduler_ = defaults.scheduler_; });
  if (all_ops_ == Backend::kUnset && allows(defaults.all_ops_)) all_ops_ = defaults.all_ops_;
  for (size_t op = 0; op < kPinnable; ++op) {
    if (pins_[op] == Backend::kUnset && allows(defaults.pins_[op])) pins_[op] = defaults.pins_[op];
  }
}

bool BackendSettings::move_profile_to(const char* folder, Error& error) {
  if (!*folder || !*profile_path_ || *profile_path_ == '/') return true;
  char path[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, profile_path_);
  return set("PROFILE", path, error);
}

bool BackendSettings::pins_to(Backend backend) const { return memchr(pins_, int(backend), sizeof pins_); }

bool BackendSettings::check(Error& error) const {
  if (only_ == Backend::kUnset) return true;
  const Backend other = only_ == Backend::kCpu ? Backend::kOpenCl : Backend::kCpu;
  if (all_ops_ == other || pins_to(other)) {
    return error.invalid("an operator is assigned to %s, which is not among the available backends", name_of(other));
  }
  return scheduling() != Scheduling::kAlways ||
         error.invalid("scheduling needs both cpu and opencl among the available backends");
}

BackendSettings::Scheduling BackendSettings::scheduling() const {
  if (scheduler_ == Switch::kOn || profiling_) return Scheduling::kAlways;
  if (scheduler_ == Switch::kOff) return Scheduling::kNever;
  if (*profile_path_) return Scheduling::kAlways;
  return names_both_ && all_ops_ == Backend::kUnset ? Scheduling::kFromPackage : Scheduling::kNever;
}

Span<const char* const> BackendSettings::artifact_backends(bool package_has_profiles) const {
  static constexpr const char* kAll[] = {"cpu", "hetero", "opencl"};
  const bool is_on_cpu = preferred() == Backend::kCpu;
  if (profiling_ || *profile_path_ || pins_to(is_on_cpu ? Backend::kOpenCl : Backend::kCpu)) return {};
  if (scheduling() == Scheduling::kAlways || (scheduling() == Scheduling::kFromPackage && package_has_profiles)) {
    return {&kAll[1], !pins_to(preferred())};
  }
  const bool has_wishes = only_ != Backend::kUnset || names_both_ || all_ops_ != Backend::kUnset ||
                          scheduler_ != Switch::kUnset || pins_to(preferred());
  return {&kAll[is_on_cpu ? 0 : 2], has_wishes ? 1u : 3u};
}

}  // namespace nnc::rt
