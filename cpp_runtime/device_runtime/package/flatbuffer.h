// Reading a FlatBuffer that nobody has verified: every access checks its own bounds.
#pragma once

#include "base/heap.h"

namespace nnc::rt {

class FlatBuffer;
class Tables;

// Fields go by their numbers in the schema. An absent one, or one of an absent table, has its default or is empty. So
// has a damaged one, which also fails the buffer's error: look at that before you trust what you have read.
class Table {
 public:
  Table() = default;
  explicit operator bool() const { return buffer_; }
  bool has(int field) const { return place_of(field, 1); }

  template <class T>
  T get(int field, T otherwise = T()) const {
    if (const uint8_t* const place = place_of(field, sizeof(T))) memcpy(&otherwise, place, sizeof(T));
    return otherwise;
  }
  bool flag(int field, bool otherwise = false) const { return get<uint8_t>(field, otherwise); }

  Table table(int field) const;
  Tables tables(int field) const;

  // In place, at any alignment.
  Span<const uint8_t> bytes(int field) const { return vector(field, 1); }

  // Copies, in the buffer's heap.
  template <class T>
  Span<T> array(int field) const {
    const Span<uint8_t> copied = copy(field, sizeof(T));
    return {reinterpret_cast<T*>(copied.data), copied.size / sizeof(T)};
  }
  const char* text(int field) const;

 private:
  friend FlatBuffer;

  const uint8_t* place_of(int field, size_t size) const;
  Span<const uint8_t> vector(int field, size_t element) const;
  Span<uint8_t> copy(int field, size_t element) const;

  FlatBuffer* buffer_ = nullptr;
  const uint8_t* start_ = nullptr;
  Span<const uint8_t> offsets_;  // The vtable's entries.
};

class Tables {
 public:
  size_t size() const { return offsets_.size / sizeof(uint32_t); }
  Table operator[](size_t index) const;

 private:
  friend Table;

  FlatBuffer* buffer_ = nullptr;
  Span<const uint8_t> offsets_;
};

class FlatBuffer {
 public:
  FlatBuffer(Span<const uint8_t> bytes, Heap& heap, Error& error);
  Table root();

 private:
  friend Table;
  friend Tables;

  const uint8_t* at(int64_t position, uint64_t size);
  const uint8_t* follow(const uint8_t* offset);
  Table table_at(const uint8_t* offset);
  bool spend(uint64_t bytes);

  Span<const uint8_t> bytes_;
  Heap& heap_;
  Error& error_;
  uint64_t allowance_;  // Offsets may lead to one part many times, so a small file could ask for endless work.
};

}  // namespace nnc::rt
