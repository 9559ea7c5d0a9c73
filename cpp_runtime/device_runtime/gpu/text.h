// Bytes that grow at their end. Running out of memory is remembered, so that a writer checks only once.
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "base/error.h"

namespace nnc::rt::gpu {

class Text {
 public:
  Text() = default;
  Text(const Text&) = delete;
  ~Text() { free(data_); }

  __attribute__((format(printf, 2, 3))) void add(const char* format, ...);
  // So many more zeros, which stay where they are until the next addition. Null on failure.
  char* extend(uint64_t bytes);
  void clear();

  bool check(Error& error) const { return !failed_ || error.out_of_memory(); }
  const char* chars() const { return data_ ? data_ : ""; }  // A zero follows them.
  size_t size() const { return size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
  bool failed_ = false;
};

}  // namespace nnc::rt::gpu
