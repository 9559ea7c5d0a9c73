// Reading N_options, whose size depends on the header that the caller was compiled with.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "model/report.h"

namespace nnc {
namespace {

// The first version ended before `cpu_fallback`, and the second before `seed`.
template <class Options>
constexpr size_t kFirstFields = offsetof(Options, cpu_fallback);
template <class Options>
constexpr size_t kFirstSize = (kFirstFields<Options> + alignof(Options) - 1) / alignof(Options) * alignof(Options);

// A newer caller's further fields are fine as long as they ask for the default.
template <class Options>
bool has_known_layout(const Options& options) {
  constexpr size_t kLargestPlausible = 1024;
  if (options.size == 0 || options.size == kFirstSize<Options> || options.size == offsetof(Options, seed)) return true;
  if (options.size < sizeof(Options) || options.size > kLargestPlausible) return false;
  for (size_t k = sizeof(Options); k < options.size; ++k) {
    if (reinterpret_cast<const char*>(&options)[k]) return false;
  }
  return true;
}

// The options with their defaults filled in. They mean nothing if the report has failed.
template <class Api, class Options = typename Api::Options>
Options read_options(const Options* given, Report& report) {
  Options options = {};
  if (given && has_known_layout(*given)) {
    // A size of 0 may hide the first version, so only a library that needs the later fields reads them.
    const bool has_later_fields = given->size ? given->size > kFirstSize<Options> : Api::uses_device;
    __builtin_memcpy(&options, given, has_later_fields ? offsetof(Options, seed) : kFirstFields<Options>);
    if (Api::generator >= 0 && (given->size == 0 || given->size >= sizeof options)) options.seed = given->seed;
  } else if (given) {
    report.add("options.size is %zu, but this library's options have %zu bytes", given->size, sizeof options);
  }
  if (options.threads < 0 || options.threads > Api::max_threads) {
    report.add("options.threads is %d, not between 0 and %d", options.threads, Api::max_threads);
    options.threads = 0;
  }
  if (options.threads == 0) options.threads = 1;

  const uint64_t per_thread = Api::arena_size(2) - Api::arena_size(1);
  if (Api::arena_size(1) + per_thread * uint64_t(options.threads - 1) > uint64_t(PTRDIFF_MAX)) {
    report.add("the arena for %d threads is larger than this processor can address", options.threads);
  }

  constexpr size_t kAlignment = 64;
  const size_t needed = Api::arena_size(options.threads);
  if (options.arena && options.arena_size < needed) {
    report.add("options.arena_size is %zu, but %d thread(s) need %zu", options.arena_size, options.threads, needed);
  }
  if (reinterpret_cast<uintptr_t>(options.arena) % kAlignment) {
    report.add("options.arena is not aligned to %zu bytes", kAlignment);
  }
  if (!options.arena && options.arena_size) report.add("options.arena_size is set, but options.arena is null");
  if (const void* embedded = Api::weights.embedded; embedded && options.weights_file) {
    report.add("options.weights_file is set, but this library's weights are embedded");
  }
  return options;
}

}  // namespace
}  // namespace nnc
