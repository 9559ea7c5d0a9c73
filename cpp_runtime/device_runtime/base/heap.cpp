#include "base/heap.h"

#include <stdlib.h>

// It fills the empty slots of an abstract class's table, and would come from the C++ library. Only GCC does without.
extern "C" __attribute__((weak)) void __cxa_pure_virtual() { abort(); }

namespace nnc::rt {
namespace {

// With a block for each allocation, AddressSanitizer sees every overrun.
#if defined(__SANITIZE_ADDRESS__) || defined(NNC_FUZZING)
constexpr size_t kSharedBlock = 0;
#else
constexpr size_t kSharedBlock = 32 * 1024;
#endif

// A model may honestly ask for gigabytes, which a fuzzer would report.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr uint64_t kLargest = 1 << 20;
#else
constexpr uint64_t kLargest = PTRDIFF_MAX / 2;
#endif

char* align_up(char* address, size_t alignment) { return address + -reinterpret_cast<uintptr_t>(address) % alignment; }

}  // namespace

struct Heap::Block {
  Block* next;
};

void Heap::clear() {
  while (Block* const block = blocks_) blocks_ = block->next, free(block);
  free_ = nullptr, left_ = 0;
}

void* Heap::add_block(size_t size) {
  Block* const block = static_cast<Block*>(calloc(1, sizeof(Block) + size));
  if (!block) return nullptr;
  block->next = blocks_, blocks_ = block;
  return block + 1;
}

void* Heap::bytes(uint64_t size, Error& error, size_t alignment) {
  if (size > kLargest) return error.out_of_memory(), nullptr;
  const size_t padded = size_t(size) + alignment - 1;
  if (padded + 1 > kSharedBlock / 4) {
    char* const own = static_cast<char*>(add_block(padded));
    return own ? align_up(own, alignment) : (error.out_of_memory(), nullptr);
  }
  if (padded >= left_) {
    char* const shared = static_cast<char*>(add_block(kSharedBlock));
    if (!shared) return error.out_of_memory(), nullptr;
    free_ = shared, left_ = kSharedBlock;
  }
  char* const start = align_up(free_, alignment);
  left_ -= size_t(start - free_) + size_t(size);
  free_ = start + size;
  return start;
}

const char* Heap::text(const char* first, size_t length, Error& error) {
  char* const copy = static_cast<char*>(bytes(uint64_t(length) + 1, error, 1));
  if (copy && length) memcpy(copy, first, length);
  return copy;
}

}  // namespace nnc::rt
