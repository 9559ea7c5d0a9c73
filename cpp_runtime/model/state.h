// What an instance keeps between runs. A run reads one block and writes another, so a failed run changes nothing.
//
// A saved state is a header of 32 bytes, the block and, unless that is empty, a trailer of 16. The header has
// "NNCSTATE" and then, little-endian, the format's version and the block's Adler-32 in 32 bits each, and the graph's
// hash and the block's size in 64. In the block each variable is row-major, and padded with zeros to a multiple of 64
// bytes. The trailer has "NNCFILES" and the source's hash. Either hash shows that a state is this model's: the graph's
// holds when the file is saved again, and the source's when it is imported in another way.
#pragma once

#include "model/report.h"

namespace nnc {
namespace {

struct StateLayout {
  size_t size;  // Of a block.
  uint64_t graph_hash, source_hash;
  bool is_import_changed;  // Then a state without a trailer has nothing to be judged by but its size.
  int64_t initial;         // The offset of the first block in the weights; -1 if it is all zeros.
};

class State {
 public:
  explicit State(const StateLayout& layout) : layout_(layout) {}

  bool allocate() {
    if (layout_.size == 0) return true;
    current_ = memory_.allocate(2 * layout_.size);
    next_ = current_ ? current_ + layout_.size : nullptr;
    return current_ != nullptr;
  }

  char* current() const { return current_; }
  char* next() const { return next_; }

  void advance() {
    char* const written = next_;
    next_ = current_;
    current_ = written;
  }

  void reset(const char* weights) {
    if (!current_) return;
    if (layout_.initial < 0) {
      __builtin_memset(current_, 0, layout_.size);
    } else {
      __builtin_memcpy(current_, weights + layout_.initial, layout_.size);
    }
  }

  Status save(void* buffer, size_t size, Report& report) const {
    if (!buffer || size < saved_size()) {
      report.add("saving the state takes a buffer of %zu bytes", saved_size());
      return Status::kInvalidArgument;
    }
    char* const saved = static_cast<char*>(buffer);
    const Header header = {kMagic, kVersion, adler32(current_, layout_.size), layout_.graph_hash, layout_.size};
    const Trailer trailer = {kTrailerMagic, layout_.source_hash};
    __builtin_memcpy(saved, &header, sizeof header);
    if (current_) {
      __builtin_memcpy(saved + sizeof header, current_, layout_.size);
      __builtin_memcpy(saved + sizeof header + layout_.size, &trailer, sizeof trailer);
    }
    return Status::kOk;
  }

  Status restore(const void* buffer, size_t size, Report& report) {
    if (!buffer) {
      report.add("the saved state is null");
      return Status::kInvalidArgument;
    }
    const char* const saved = static_cast<const char*>(buffer);
    Header header = {};
    if (size >= sizeof header) __builtin_memcpy(&header, saved, sizeof header);
    const size_t end = sizeof header + layout_.size;
    Trailer trailer = {};
    if (current_ && size > end)
      __builtin_memcpy(&trailer, saved + end, (size < saved_size() ? size : saved_size()) - end);
    const bool has_trailer = trailer.magic == kTrailerMagic, is_whole = size >= (has_trailer ? saved_size() : end);
    const bool has_this_source = has_trailer ? trailer.source_hash == layout_.source_hash : layout_.is_import_changed;
    if (header.magic != kMagic) {
      report.add("this is not a saved state");
    } else if (header.version != kVersion) {
      report.add("the saved state has format version %u, not %u", unsigned(header.version), unsigned(kVersion));
    } else if (header.size == layout_.size &&
               !(is_whole && adler32(saved + sizeof header, layout_.size) == header.checksum)) {
      report.add("the saved state is cut short or damaged");
    } else if (header.size != layout_.size || !(header.graph_hash == layout_.graph_hash || has_this_source)) {
      report.add("the state was saved by another model");
    } else if (current_) {
      __builtin_memcpy(current_, saved + sizeof header, layout_.size);
    }
    return report.failed() ? Status::kInvalidState : Status::kOk;
  }

 private:
  struct Header {
    uint64_t magic;
    uint32_t version, checksum;
    uint64_t graph_hash, size;
  };
  struct Trailer {
    uint64_t magic, source_hash;
  };
  static constexpr uint64_t kMagic = 0x4554415453434e4e, kTrailerMagic = 0x53454c4946434e4e;
  static constexpr uint32_t kVersion = 1;

  size_t saved_size() const { return sizeof(Header) + (layout_.size ? layout_.size + sizeof(Trailer) : 0); }

  static uint32_t adler32(const char* bytes, size_t size) {
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < size; ++i) {
      low += uint8_t(bytes[i]);
      high += low;
      if (i % 4096 == 4095 || i + 1 == size) low %= 65521, high %= 65521;
    }
    return high << 16 | low;
  }

  const StateLayout layout_;
  Mapping memory_;
  char *current_ = nullptr, *next_ = nullptr;
};

}  // namespace
}  // namespace nnc
