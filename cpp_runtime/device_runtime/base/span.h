// A view of an array. The runtime links no C++ library, so it has its own.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

namespace nnc::rt {

template <class T>
struct Span {
  T* data = nullptr;
  size_t size = 0;

  constexpr Span() = default;
  constexpr Span(T* first, size_t count) : data(first), size(count) {}
  template <size_t n>
  constexpr Span(T (&array)[n]) : data(array), size(n) {}
  template <class U, class = decltype(static_cast<T (*)[1]>(static_cast<U (*)[1]>(nullptr)))>
  constexpr Span(Span<U> other) : data(other.data), size(other.size) {}

  constexpr T& operator[](size_t index) const { return data[index]; }
  constexpr T* begin() const { return data; }
  constexpr T* end() const { return data + size; }
  constexpr bool empty() const { return size == 0; }
};

template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// A value that is already in its place, or empty, is not touched.
inline void copy_bytes(void* to, const void* from, uint64_t bytes) {
  if (to != from && bytes) memcpy(to, from, size_t(bytes));
}

}  // namespace nnc::rt
