// The sole owner of an object that has a destructor.
#pragma once

#include <stdlib.h>

#include "base/heap.h"

namespace nnc::rt {

template <class T, class... Arguments>
T* create(Error& error, Arguments&... arguments) {
  T* const object = new (Placed{malloc(sizeof(T))}) T(arguments...);
  return object ? object : (error.out_of_memory(), nullptr);
}

template <class T>
void destroy(T* object) {
  if (object) object->~T();
  free(object);
}

template <class T>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  ~Owned() { clear(); }

  template <class... Arguments>
  bool make(Error& error, Arguments&... arguments) {
    clear();
    return (object_ = create<T>(error, arguments...));
  }
  void clear() { destroy(object_), object_ = nullptr; }

  explicit operator bool() const { return object_; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }

 private:
  T* object_ = nullptr;
};

}  // namespace nnc::rt
