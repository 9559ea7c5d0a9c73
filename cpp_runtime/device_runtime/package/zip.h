// The zip format, zip64 included.
#pragma once

#include "base/heap.h"
#include "package/bytes.h"

namespace nnc::rt {

struct ZipEntry {
  const char* name;
  uint16_t flags, method;
  uint32_t checksum;
  uint64_t size, packed_size, header_offset;
};

bool is_zip(Bytes file);
bool list_zip(Bytes file, List<ZipEntry>& entries, Heap& heap, Error& error);

// A stored entry stays in the file, and a deflated one goes to the heap. The checksum is left to the caller.
bool unpack(Bytes file, const ZipEntry& entry, Bytes& contents, Heap& heap, Error& error);

// CRC-32, as zip and zlib have it.
uint32_t checksum_of(Bytes bytes);

}  // namespace nnc::rt
