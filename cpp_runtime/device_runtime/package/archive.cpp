#include "package/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nnc::rt {
namespace {

// A backslash counts too: another unzipper would take it so.
bool escapes(const char* name) {
  if (strspn(name, "/\\")) return true;
  for (size_t length = 0; *name; name += length + (name[length] != 0)) {
    length = strcspn(name, "/\\");
    if (length == 2 && strncmp(name, "..", 2) == 0) return true;
  }
  return false;
}

bool fits(uint64_t size, uint64_t largest, Error& error) {
  return size <= largest || error.invalid("it is implausibly large");
}

bool system_failure(Error& error) {
  return errno == ENOMEM ? error.out_of_memory() : error.invalid("%s", strerror(errno));
}

}  // namespace

bool File::check(Error& error) {
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // A fuzzer would never get past it.
  if (entry && checksum() != entry->checksum) return error.invalid("its checksum is wrong, so the package is damaged");
#else
  (void)error;
#endif
  is_checked = entry;
  return true;
}

Archive::~Archive() {
  for (const File& file : mapped_) {
    if (file.bytes.size) munmap(const_cast<uint8_t*>(file.bytes.data), file.bytes.size);
    close(file.descriptor);
  }
}

bool Archive::open(const char* path, Error& error) {
  struct stat facts;
  if (stat(path, &facts) != 0) return system_failure(error);
  if (S_ISDIR(facts.st_mode)) {
    char real[PATH_MAX];
    return realpath(path, real) ? bool(folder_ = heap_.text(real, strlen(real), error)) : system_failure(error);
  }
  File file;
  return map(path, file, error) && (whole_ = file.bytes, list_entries(error));
}

bool Archive::open_copy(Bytes bytes, Error& error) {
  uint8_t* const copy = heap_.array<uint8_t>(bytes.size, error).data;
  if (!copy) return false;
  whole_ = {static_cast<uint8_t*>(memcpy(copy, bytes.data, bytes.size)), bytes.size};
  return list_entries(error);
}

bool Archive::map(const char* path, File& file, Error& error) {
  const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // Or a pipe would wait for its writer.
  if (descriptor < 0) return system_failure(error);
  if (!mapped_.add({{}, descriptor}, heap_, error)) return close(descriptor), false;
  File& added = mapped_[mapped_.size - 1];
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return system_failure(error);
  if (!S_ISREG(facts.st_mode)) return error.invalid("it is not a file");
  if (uint64_t(facts.st_size) > uint64_t(PTRDIFF_MAX)) return error.out_of_memory();
  if (const size_t size = size_t(facts.st_size)) {
    const void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) return system_failure(error);
    added.bytes = {static_cast<const uint8_t*>(start), size};
  }
  return file = added, true;
}

// Zipping a package's folder from outside puts that folder's name first.
bool Archive::list_entries(Error& error) {
  if (!is_zip(whole_)) return true;
  if (!list_zip(whole_, entries_, heap_, error)) return false;
  int roots = 0;
  bool is_at_top = false;
  for (const ZipEntry& entry : entries_) {
    if (escapes(entry.name)) return error.invalid("its entry '%s' lies outside it", entry.name);
    const size_t length = strlen(entry.name), start = length - smaller(length, strlen(kManifest));
    if (strcmp(entry.name + start, kManifest) != 0 || (start && entry.name[start - 1] != '/')) continue;
    if (!(root_ = heap_.text(entry.name, start, error))) return false;
    ++roots, is_at_top |= start == 0;
  }
  if (is_at_top || roots == 0) return root_ = "", true;
  return roots == 1 || error.unsupported("it holds %d packages; unzip it, and name one of the folders", roots);
}

bool Archive::find_in_folder(const char* name, File& file, uint64_t largest, Error& error) {
  char path[PATH_MAX], real[PATH_MAX];
  if (size_t(snprintf(path, sizeof path, "%s/%s", folder_, name)) >= sizeof path)
    return error.invalid("its path is too long");
  if (!realpath(path, real)) return system_failure(error);
  const size_t length = strlen(folder_);
  if (strncmp(real, folder_, length) != 0 || (length > 1 && real[length] != '/')) {
    return error.invalid("it leads out of the package; copy the file into the package");
  }
  return map(real, file, error) && fits(file.bytes.size, largest, error);
}

bool Archive::find_in_zip(const char* name, File& file, uint64_t largest, Error& error) {
  while (strncmp(name, "./", 2) == 0) name += 2;
  const size_t start = strlen(root_);
  for (size_t k = entries_.size; k-- > 0;) {  // Of two that have one name, unzipping leaves the last.
    const ZipEntry& entry = entries_[k];
    if (strncmp(entry.name, root_, start) != 0 || strcmp(entry.name + start, name) != 0) continue;
    file = {{}, -1, &entry};
    return fits(entry.size, largest, error) && unpack(whole_, entry, file.bytes, heap_, error);
  }
  return error.invalid("the package has no such file");
}

bool Archive::find(const char* name, File& file, Error& error, uint64_t largest) {
  if (escapes(name)) return error.invalid("it lies outside the package");
  for (const Found& found : found_) {
    if (strcmp(found.name, name) == 0) return file = found.file, true;
  }
  if (!(folder_ ? find_in_folder(name, file, largest, error) : find_in_zip(name, file, largest, error))) return false;
  const char* const kept = heap_.text(name, strlen(name), error);
  return kept && found_.add({kept, file}, heap_, error);
}

}  // namespace nnc::rt
