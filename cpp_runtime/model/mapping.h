// Memory from the kernel: arenas and mapped files.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

namespace nnc {
namespace {

// Holds at most one mapping. Both ways to make it return null, with errno set, on failure.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  ~Mapping() {
    if (start_) munmap(start_, size_);
  }

  const char* map_file(int file, size_t size) { return map(size, PROT_READ, MAP_PRIVATE, file); }

  // Layers stride through the arena, and huge pages spare them most TLB misses. Only whole ones are asked for, so
  // the arena takes no more memory than its size.
  char* allocate(size_t size) {
    const bool huge = size >= kHugePage;
    char* start = map(size + (huge ? kHugePage : 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!start || !huge) return start;
    start += -reinterpret_cast<uintptr_t>(start) % kHugePage;
#ifdef MADV_HUGEPAGE
    madvise(start, size - size % kHugePage, MADV_HUGEPAGE);
#endif
    return start;
  }

 private:
  static constexpr size_t kHugePage = size_t(2) << 20;

  char* map(size_t size, int protection, int flags, int file) {
    void* start = mmap(nullptr, size, protection, flags, file, 0);
    if (start == MAP_FAILED) return nullptr;
    size_ = size;
    return start_ = static_cast<char*>(start);
  }

  char* start_ = nullptr;
  size_t size_ = 0;
};

}  // namespace
}  // namespace nnc
