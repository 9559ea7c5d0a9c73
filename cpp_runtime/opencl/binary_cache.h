// Compiled OpenCL programs, kept as files. A file is a header and the driver's binary. The cache only saves time:
// whatever goes wrong with it, the program is built from its source.
#pragma once

#include "platform/linux_drivers.h"

namespace nnc {
namespace {
namespace opencl {

// FNV-1a.
struct Hash {
  uint64_t value = 0xcbf29ce484222325;

  Hash& add(const char* data, size_t size) {
    for (size_t k = 0; k < size; ++k) value = (value ^ uint8_t(data[k])) * 0x100000001b3;
    return *this;
  }
  Hash& add(const char* text) { return add(text, strlen(text) + 1); }
};

class BinaryCache {
 public:
  // A null `folder` is the user's cache folder, and an empty one is no cache.
  BinaryCache(const char* folder, uint64_t key) : key_(key) {
    const char *suffix = "", *caches = getenv("XDG_CACHE_HOME");
    if (!folder) folder = getenv("NNC_OPENCL_CACHE");
    if (!folder && caches && *caches == '/') folder = caches, suffix = "/nnc";
    if (!folder) folder = getenv("HOME"), suffix = "/.cache/nnc";
    const unsigned long long number = key;
    const bool named = folder && *folder &&
                       snprintf(path_, sizeof path_, "%s%s/%016llx.clbin", folder, suffix, number) < int(sizeof path_);
    if (!named) path_[0] = 0;
  }

  bool enabled() const { return path_[0]; }

  // The binary, which lies in `mapping`; null if there is none that is whole.
  const char* read(Mapping& mapping, size_t& size) const {
    const char* const file = enabled() ? mapping.map_file(path_, size) : nullptr;
    if (!file || size <= sizeof(Header)) return nullptr;
    const Header expected = header_of(file + sizeof(Header), size -= sizeof(Header));
    return memcmp(file, &expected, sizeof expected) ? nullptr : file + sizeof(Header);
  }

  void write(const char* binary, size_t size) const {
    const Header header = header_of(binary, size);
    publish_file(path_, &header, sizeof header, binary, size);
  }

 private:
  struct Header {
    char magic[8];
    uint64_t version, key, size, checksum;
  };

  Header header_of(const char* binary, size_t size) const {
    return {{'N', 'N', 'C', 'C', 'L', 'B', 'I', 'N'}, 1, key_, size, Hash().add(binary, size).value};
  }

  uint64_t key_;
  char path_[kLongestPath];
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
