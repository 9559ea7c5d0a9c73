// What each layer of one program takes on each device of one machine, in the file format of `nnc profile`.
#pragma once

#include "gpu/timeline.h"
#include "plan/program.h"

namespace nnc::rt::gpu {

// Times are in microseconds.
struct Profile {
  struct Times {
    double cpu = 0, gpu = 0;  // The latter is kNever where the layer is not to run there.
  };

  Span<Times> layers;
  double latency = 0, bytes_per_us = 1;  // Of a transfer.
  int threads = 0;                       // 0 where it is not known.
};

// `profile.layers` has its room in all of these. `device` is the name of the OpenCL device that will be used.
bool measure_profile(const Program& program, int threads, Profile& profile, Error& error);
bool read_profile(Span<const uint8_t> text, const Program& program, const char* device, Profile& profile, Error& error);
bool load_profile(const char* path, const Program& program, const char* device, Profile& profile, Error& error);
bool save_profile(const char* path, const Program& program, const char* device, const Profile& profile, Error& error);

// An operator of a profile's file.
struct Entry {
  static constexpr double kUnstated = -1;  // A profile need not state sizes.

  const char *layer, *kind;
  Profile::Times times;
  double elements, multiply_adds;
};

// For a profile of the compiler's, whose operators are those of its own graph.
bool match_entries(Span<const Entry> entries, const Program& program, Profile& profile, Error& error);

inline const char* label_of(const Layer& layer) { return layer.outputs.empty() ? "" : layer.output().name; }

}  // namespace nnc::rt::gpu
