// Which backends a session may use, and how layers are assigned to them. The keys and their meanings are ONE's.
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/span.h"
#include "graph/op_codes.h"

namespace nnc::rt {

enum class Backend : uint8_t { kUnset, kCpu, kOpenCl };

// A setter that fails changes nothing.
class BackendSettings {
 public:
  // Names between semicolons. The first is where layers go by default.
  bool set_available(const char* backends, Error& error);
  // `op` is Circle's name or onert's, which may stand for several.
  bool set_op_backend(const char* op, const char* backend, Error& error);

  static bool has(const char* key);
  bool set(const char* key, const char* value, Error& error);
  bool read_environment(Error& error);

  // Takes from `defaults` what has not been set here, unless that would contradict the rest.
  void complete(const BackendSettings& defaults);
  // Makes a relative PROFILE a file in this folder.
  bool move_profile_to(const char* folder, Error& error);

  // Whether the settings agree with each other.
  bool check(Error& error) const;

  bool allows(Backend backend) const { return only_ == Backend::kUnset || only_ == backend; }
  Backend preferred() const { return all_ops_ != Backend::kUnset ? all_ops_ : first_; }
  Backend pinned(Op op) const { return size_t(op) < kPinnable ? pins_[size_t(op)] : Backend::kUnset; }

  enum class Scheduling { kNever, kFromPackage, kAlways };
  Scheduling scheduling() const;
  bool gathers() const { return profiling_; }
  const char* profile_path() const { return profile_path_; }  // Or empty.

  // The backends of the compiled artifacts that do what is asked, the best first.
  Span<const char* const> artifact_backends(bool package_has_profiles) const;

 private:
  static constexpr size_t kPinnable = 256;  // No operator beyond has an OpenCL kernel.

  bool pins_to(Backend backend) const;

  Backend first_ = Backend::kCpu, only_ = Backend::kUnset, all_ops_ = Backend::kUnset;
  Backend pins_[kPinnable] = {};
  bool names_both_ = false, profiling_ = false;
  enum class Switch : uint8_t { kUnset, kOff, kOn } scheduler_ = Switch::kUnset;
  char profile_path_[PATH_MAX] = {};
};

}  // namespace nnc::rt
