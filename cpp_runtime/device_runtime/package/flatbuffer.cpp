#include "package/flatbuffer.h"

#include "package/bytes.h"

namespace nnc::rt {

FlatBuffer::FlatBuffer(Span<const uint8_t> bytes, Heap& heap, Error& error)
    : bytes_(bytes), heap_(heap), error_(error), allowance_(4 * uint64_t(bytes.size) + (1 << 20)) {}

Table FlatBuffer::root() { return table_at(at(0, sizeof(uint32_t))); }

const uint8_t* FlatBuffer::at(int64_t position, uint64_t size) {
  if (position >= 0 && holds(bytes_, uint64_t(position), size)) return bytes_.data + position;
  return error_.invalid("the file is cut short, or an offset in it is wrong"), nullptr;
}

// A table and a vector both start with four bytes.
const uint8_t* FlatBuffer::follow(const uint8_t* offset) {
  return offset ? at(int64_t(offset - bytes_.data) + load<uint32_t>(offset), sizeof(uint32_t)) : nullptr;
}

bool FlatBuffer::spend(uint64_t bytes) {
  if (bytes > allowance_) return allowance_ = 0, error_.invalid("the file refers to its own parts too many times");
  allowance_ -= bytes;
  return true;
}

Table FlatBuffer::table_at(const uint8_t* offset) {
  constexpr size_t kHeader = 2 * sizeof(uint16_t);  // The sizes of the vtable and of the table.
  const uint8_t* const start = follow(offset);
  if (!start) return {};
  const int64_t position = int64_t(start - bytes_.data) - load<int32_t>(start);
  const uint8_t* const vtable = at(position, kHeader);
  const size_t size = vtable ? larger<size_t>(load<uint16_t>(vtable), kHeader) : 0;
  if (!vtable || !at(position, size)) return {};
  Table table;
  table.buffer_ = this, table.start_ = start, table.offsets_ = {vtable + kHeader, size - kHeader};
  return table;
}

const uint8_t* Table::place_of(int field, size_t size) const {
  const size_t entry = size_t(field) * sizeof(uint16_t);
  const uint16_t offset = holds(offsets_, entry, sizeof(uint16_t)) ? load<uint16_t>(offsets_.data + entry) : 0;
  return offset ? buffer_->at(int64_t(start_ - buffer_->bytes_.data) + offset, size) : nullptr;
}

Table Table::table(int field) const { return buffer_ ? buffer_->table_at(place_of(field, sizeof(uint32_t))) : Table(); }

Span<const uint8_t> Table::vector(int field, size_t element) const {
  const uint8_t* const count = buffer_ ? buffer_->follow(place_of(field, sizeof(uint32_t))) : nullptr;
  if (!count) return {};
  const uint64_t size = uint64_t(load<uint32_t>(count)) * element;
  const uint8_t* const first = buffer_->at(int64_t(count - buffer_->bytes_.data) + int64_t(sizeof(uint32_t)), size);
  return {first, first ? size_t(size) : 0};
}

Tables Table::tables(int field) const {
  Tables tables;
  const Span<const uint8_t> offsets = vector(field, sizeof(uint32_t));
  // Each table has at least its own four bytes too.
  if (!offsets.empty() && buffer_->spend(2 * uint64_t(offsets.size)))
    tables.buffer_ = buffer_, tables.offsets_ = offsets;
  return tables;
}

Span<uint8_t> Table::copy(int field, size_t element) const {
  const Span<const uint8_t> source = vector(field, element);
  if (source.empty() || !buffer_->spend(source.size)) return {};
  void* const room = buffer_->heap_.bytes(source.size, buffer_->error_, element);
  if (!room) return {};
  return {static_cast<uint8_t*>(memcpy(room, source.data, source.size)), source.size};
}

const char* Table::text(int field) const {
  const Span<const uint8_t> source = bytes(field);
  if (source.empty() || !buffer_->spend(source.size)) return "";
  const char* const copied = buffer_->heap_.text(as_chars(source.data), source.size, buffer_->error_);
  return copied ? copied : "";
}

Table Tables::operator[](size_t index) const { return buffer_->table_at(offsets_.data + index * sizeof(uint32_t)); }

}  // namespace nnc::rt
