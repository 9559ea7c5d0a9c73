// Memory that is freed all at once, with its owner. What lives in it has no destructor.
#pragma once

#include <string.h>

#include "base/error.h"
#include "base/span.h"

namespace nnc::rt {
struct Placed {
  void* address;
};
}  // namespace nnc::rt

inline void* operator new(size_t, nnc::rt::Placed place) noexcept { return place.address; }

namespace nnc::rt {

// A failed allocation tells the error, and gives null or a span whose data is null. An empty one never does.
class Heap {
 public:
  static constexpr size_t kAlignment = 64;

  Heap() = default;
  Heap(const Heap&) = delete;
  ~Heap() { clear(); }
  void clear();

  // Zeroed.
  void* bytes(uint64_t size, Error& error, size_t alignment = kAlignment);

  template <class T>
  Span<T> array(size_t count, Error& error) {
    const uint64_t size = count > SIZE_MAX / sizeof(T) ? UINT64_MAX : count * sizeof(T);
    T* const first = static_cast<T*>(bytes(size, error, alignof(T)));
    if (!first) return {};
    if constexpr (!__is_trivially_constructible(T)) {
      for (size_t k = 0; k < count; ++k) new (Placed{first + k}) T();
    }
    return {first, count};
  }

  template <class T, class... Arguments>
  T* make(Error& error, Arguments&&... arguments) {
    return new (Placed{bytes(sizeof(T), error, alignof(T))}) T(static_cast<Arguments&&>(arguments)...);
  }

  // A copy that ends in a zero.
  const char* text(const char* first, size_t length, Error& error);

 private:
  struct Block;
  void* add_block(size_t size);

  Block* blocks_ = nullptr;
  char* free_ = nullptr;
  size_t left_ = 0;
};

// An array in a heap that can grow, which moves its elements.
template <class T>
class List : public Span<T> {
 public:
  bool add(const T& element, Heap& heap, Error& error) {
    if (this->size == capacity_) {
      const Span<T> room = heap.array<T>(2 * capacity_ + 4, error);
      if (!room.data) return false;
      for (size_t k = 0; k < this->size; ++k) room[k] = this->data[k];
      this->data = room.data, capacity_ = room.size;
    }
    this->data[this->size++] = element;
    return true;
  }

 private:
  size_t capacity_ = 0;
};

}  // namespace nnc::rt
