// What the objects of the API have in common: how they are owned, and how their functions fail.
#pragma once

#include "NeuralNetworks.h"
#include "base/owned.h"

namespace nnc::rt::nnapi {

// Each logs why, and returns a ResultCode.
NNC_MESSAGE(2) int fail(int code, const char* format, ...);
int fail(int code, const Error& error);  // Running out of memory has its own code.
int null_argument(const char* function);

enum class State { kOpen, kFinished, kFailed };
int check_finished(State state, const char* object);

// An object is shared by the caller and by the objects that were made from it.
struct Counted {
  mutable int owners = 1;
};

template <class T>
T* retain(T* object) {
  if (object) __atomic_add_fetch(&object->owners, 1, __ATOMIC_RELAXED);
  return object;
}

template <class T>
void release(const T* object) {
  if (object && __atomic_sub_fetch(&object->owners, 1, __ATOMIC_ACQ_REL) == 0) destroy(const_cast<T*>(object));
}

// Its data is null if there is no room.
template <class T>
Span<const T> copy(const T* first, size_t count, Heap& heap, Error& error) {
  const Span<T> kept = heap.array<T>(count, error);
  copy_bytes(kept.data, first, kept.size * sizeof(T));
  return kept;
}

// A ResultCode.
template <class T, class... Arguments>
int create_as(T*& object, Arguments&&... arguments) {
  Error error;
  return (object = create<T>(error, arguments...)) ? ANEURALNETWORKS_NO_ERROR
                                                   : fail(ANEURALNETWORKS_OUT_OF_MEMORY, error);
}

}  // namespace nnc::rt::nnapi
