// Compiled OpenCL programs, kept as files. A file is a header and the driver's binary. The cache only saves time:
// whatever goes wrong with it, the program is built from its source.
#pragma once

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

  // The binary, for the caller to free; null if there is none that is whole.
  char* read(size_t& size) const {
    FILE* file = enabled() ? fopen(path_, "rbe") : nullptr;
    if (!file) return nullptr;
    Header header;
    struct stat status;
    const bool plausible = !fstat(fileno(file), &status) && fread(&header, sizeof header, 1, file) == 1 &&
                           uint64_t(status.st_size) - sizeof header == header.size;
    size = plausible ? size_t(header.size) : 0;
    char* binary = size ? static_cast<char*>(malloc(size)) : nullptr;
    bool whole = binary && fread(binary, size, 1, file) == 1;
    fclose(file);
    if (whole) {
      const Header expected = header_of(binary, size);
      whole = !memcmp(&header, &expected, sizeof header);
    }
    if (!whole) free(binary);
    return whole ? binary : nullptr;
  }

  // Under another name first, so that nobody reads half of it.
  void write(const char* binary, size_t size) const {
    char partial[sizeof path_ + 8];
    snprintf(partial, sizeof partial, "%s.XXXXXX", path_);
    for (char* slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
      *slash = 0;
      mkdir(partial, 0700);
    }
    const int file = mkstemp(partial);
    if (file < 0) return;
    const Header header = header_of(binary, size);
    const bool written = ::write(file, &header, sizeof header) == ssize_t(sizeof header) &&
                         ::write(file, binary, size) == ssize_t(size) && !fsync(file);
    if (close(file) || !written || rename(partial, path_)) unlink(partial);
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
  char path_[PATH_MAX];
};

}  // namespace opencl
}  // namespace
}  // namespace nnc
