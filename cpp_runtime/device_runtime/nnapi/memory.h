// A mapped file, which holds constants, inputs or outputs.
#pragma once

#include "nnapi/object.h"

struct ANeuralNetworksMemory : nnc::rt::nnapi::Counted {
  ~ANeuralNetworksMemory();

  // Null if the range is not inside it.
  uint8_t* range(size_t offset, size_t length, nnc::rt::Error& error) const;

  void* address = nullptr;
  size_t size = 0;
  bool is_writable = false;
};
