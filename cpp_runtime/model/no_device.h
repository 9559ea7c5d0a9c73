// In place of opencl/device.h, in a library that computes only on the CPU.
#pragma once

#include "model/report.h"

namespace nnc {
namespace {

struct NoDevice {
  bool open(const void*, const char*, const char*, const char*, Report&) { return true; }
  const char* name() const { return nullptr; }
  bool end_run(Report&) { return true; }
};

}  // namespace
}  // namespace nnc
