#include "package/zip.h"

#include "package/inflate.h"

namespace nnc::rt {
namespace {

struct Record {
  char signature[5];
  size_t size;  // Without its names and extra fields.
};
constexpr Record kLocalHeader = {"PK\3\4", 30}, kEntry = {"PK\1\2", 46}, kEnd = {"PK\5\6", 22};
constexpr Record kLocator64 = {"PK\6\7", 20}, kEnd64 = {"PK\6\6", 56};

constexpr uint16_t kStored = 0, kDeflated = 8, kEncrypted = 1, kExtra64 = 1;
constexpr uint64_t kBestDeflation = 1032;

const uint8_t* record_at(Bytes file, uint64_t offset, const Record& record) {
  return holds(file, offset, record.size) && memcmp(file.data + offset, record.signature, 4) == 0 ? file.data + offset
                                                                                                  : nullptr;
}

bool damaged(Error& error) { return error.invalid("the zip archive is cut short or damaged"); }

// The last record is followed only by its comment.
bool find_directory(Bytes file, uint64_t& offset, uint64_t& size) {
  for (size_t comment = 0; comment <= UINT16_MAX && comment + kEnd.size <= file.size; ++comment) {
    const size_t position = file.size - kEnd.size - comment;
    const uint8_t* const end = record_at(file, position, kEnd);
    if (!end || load<uint16_t>(end + 20) > comment) continue;
    size = load<uint32_t>(end + 12), offset = load<uint32_t>(end + 16);
    if (const uint8_t* const locator = record_at(file, uint64_t(position) - kLocator64.size, kLocator64)) {
      const uint8_t* const end64 = record_at(file, load<uint64_t>(locator + 8), kEnd64);
      if (!end64) return false;
      size = load<uint64_t>(end64 + 40), offset = load<uint64_t>(end64 + 48);
    }
    return holds(file, offset, size);
  }
  return false;
}

// Each number that did not fit has all its bits set, and follows in an extra field.
void widen(Bytes extras, ZipEntry& entry) {
  for (size_t at = 0; holds(extras, at, 4); at += 4 + load<uint16_t>(extras.data + at + 2)) {
    if (load<uint16_t>(extras.data + at) != kExtra64) continue;
    uint64_t* const numbers[] = {&entry.size, &entry.packed_size, &entry.header_offset};
    size_t next = at + 4;
    for (uint64_t* const number : numbers) {
      if (*number == UINT32_MAX && holds(extras, next, 8)) *number = load<uint64_t>(extras.data + next), next += 8;
    }
  }
}

}  // namespace

// Two letters are not enough: a FlatBuffer starts with an offset, which may spell them.
bool is_zip(Bytes file) { return record_at(file, 0, kLocalHeader) || record_at(file, 0, kEnd); }

bool list_zip(Bytes file, List<ZipEntry>& entries, Heap& heap, Error& error) {
  uint64_t offset = 0, size = 0;
  if (!find_directory(file, offset, size)) return damaged(error);
  const Bytes directory = {file.data + offset, size_t(size)};
  for (size_t at = 0; at < directory.size;) {
    const uint8_t* const record = record_at(directory, at, kEntry);
    if (!record) return damaged(error);
    const size_t name_size = load<uint16_t>(record + 28), extras_size = load<uint16_t>(record + 30);
    const size_t record_size = kEntry.size + name_size + extras_size + load<uint16_t>(record + 32);
    const uint8_t* const name = record + kEntry.size;
    if (!holds(directory, at, record_size) || memchr(name, 0, name_size)) return damaged(error);
    ZipEntry entry = {heap.text(as_chars(name), name_size, error),
                      load<uint16_t>(record + 8),
                      load<uint16_t>(record + 10),
                      load<uint32_t>(record + 16),
                      load<uint32_t>(record + 24),
                      load<uint32_t>(record + 20),
                      load<uint32_t>(record + 42)};
    widen({name + name_size, extras_size}, entry);
    if (!entry.name || !entries.add(entry, heap, error)) return false;
    at += record_size;
  }
  return true;
}

bool unpack(Bytes file, const ZipEntry& entry, Bytes& contents, Heap& heap, Error& error) {
  if (entry.flags & kEncrypted) return error.unsupported("it is encrypted");
  if (entry.method != kStored && entry.method != kDeflated) {
    return error.unsupported("its compression method %d is not deflate; unzip the package", entry.method);
  }
  const uint8_t* const header = record_at(file, entry.header_offset, kLocalHeader);
  if (!header) return damaged(error);
  const uint64_t start =
      entry.header_offset + kLocalHeader.size + load<uint16_t>(header + 26) + load<uint16_t>(header + 28);
  if (!holds(file, start, entry.packed_size)) return damaged(error);
  const Bytes packed = {file.data + start, size_t(entry.packed_size)};
  if (entry.method == kStored) return contents = packed, entry.size == packed.size || damaged(error);

  if (entry.size / kBestDeflation > packed.size) return damaged(error);
  uint8_t* const room = static_cast<uint8_t*>(heap.bytes(entry.size, error));
  contents = {room, size_t(entry.size)};
  return room && inflate(packed, {room, contents.size}, error);
}

// Eight bytes at a time: tables[k] advances a byte that is followed by k more.
uint32_t checksum_of(Bytes bytes) {
  uint32_t tables[8][256];
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
    tables[0][byte] = remainder;
  }
  const auto advance = [&](uint32_t remainder) { return remainder >> 8 ^ tables[0][remainder & 0xff]; };
  for (int k = 1; k < 8; ++k) {
    for (int byte = 0; byte < 256; ++byte) tables[k][byte] = advance(tables[k - 1][byte]);
  }
  uint32_t remainder = UINT32_MAX;
  size_t at = 0;
  for (; bytes.size - at >= 8; at += 8) {
    const uint64_t word = load<uint64_t>(bytes.data + at) ^ remainder;
    remainder = 0;
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) remainder ^= tables[7 - k][word >> 8 * k & 0xff];
  }
  for (; at < bytes.size; ++at) remainder = advance(remainder ^ bytes[at]);
  return ~remainder;
}

}  // namespace nnc::rt
