// What went wrong. Every function that can fail returns false, or null, after telling an Error why.
#pragma once

#include <stddef.h>

#define NNC_MESSAGE(index) __attribute__((cold, format(printf, index, index + 1)))

namespace nnc::rt {

class Error {
 public:
  enum Kind { kNone, kInvalid, kUnsupported, kOutOfMemory, kDevice };

  // Each returns false. The first failure is the one that is kept.
  NNC_MESSAGE(2) bool invalid(const char* format, ...);
  NNC_MESSAGE(2) bool unsupported(const char* format, ...);
  NNC_MESSAGE(2) bool device(const char* format, ...);
  bool out_of_memory();
  // Says where the failure happened, in front of its message.
  NNC_MESSAGE(2) bool within(const char* format, ...);

  Kind kind() const { return kind_; }
  const char* message() const { return message_; }
  void clear() { kind_ = kNone, message_[0] = 0; }

 private:
  static constexpr size_t kCapacity = 512;

  Kind kind_ = kNone;
  char message_[kCapacity] = {};
};

// Lines on the standard error stream. NNC_LOG_LEVEL is 0 for none, 1 (the default) for failures, and 2 for notes too.
NNC_MESSAGE(1) void log_failure(const char* format, ...);
NNC_MESSAGE(1) void log_note(const char* format, ...);

}  // namespace nnc::rt
