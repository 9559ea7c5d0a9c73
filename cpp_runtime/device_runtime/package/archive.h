// The files of a package, in a folder or a zip. No name and no link leads out of it.
#pragma once

#include "package/zip.h"

namespace nnc::rt {

constexpr char kManifest[] = "metadata/MANIFEST";

// It is valid as long as its archive.
struct File {
  Bytes bytes;
  int descriptor = -1;  // Only in a folder.
  const ZipEntry* entry = nullptr;
  bool is_checked = false;

  // Reads all of it, unless `check` has.
  uint32_t checksum() const { return is_checked ? entry->checksum : checksum_of(bytes); }
  // Against the checksum in its zip.
  bool check(Error& error);
};

class Archive {
 public:
  Archive() = default;
  Archive(const Archive&) = delete;
  ~Archive();

  // A file that is no zip leaves the archive without entries, and becomes `bare`.
  bool open(const char* path, Error& error);
  bool open_copy(Bytes bytes, Error& error);
  bool is_bare() const { return !folder_ && !root_; }
  Bytes bare() const { return whole_; }

  // The file is not checked yet. It is refused if it has more than `largest` bytes.
  bool find(const char* name, File& file, Error& error, uint64_t largest = UINT64_MAX);

 private:
  struct Found {
    const char* name;
    File file;
  };

  bool map(const char* path, File& file, Error& error);
  bool list_entries(Error& error);
  bool find_in_folder(const char* name, File& file, uint64_t largest, Error& error);
  bool find_in_zip(const char* name, File& file, uint64_t largest, Error& error);

  Heap heap_;
  List<File> mapped_;
  List<Found> found_;             // A session looks for its artifact each time that it prepares.
  const char* folder_ = nullptr;  // Without links.
  Bytes whole_;
  List<ZipEntry> entries_;
  const char* root_ = nullptr;  // What the entries' names start with.
};

}  // namespace nnc::rt
