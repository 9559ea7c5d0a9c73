// What the OpenCL backend needs of Linux, the only system that it runs on, to load a driver and to cache its programs.
#pragma once

#include "platform/posix.h"
// The first header has to be the one that sets the size of file offsets.
#include <dlfcn.h>
#include <sys/file.h>
#include <sys/syscall.h>

namespace nnc {
namespace {

// None is ever unloaded, because drivers keep threads.
inline void* load_library(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
inline void* loaded_libraries() { return RTLD_DEFAULT; }
inline const char* loader_error() { return dlerror(); }
inline void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

// Null in a program that has more rights than its user.
inline const char* trusted_variable(const char* name) { return secure_getenv(name); }

// A driver's threads do not survive a fork, and the child would wait for them for ever. So the first process to use a
// driver leaves a mapping named after itself. Like the driver, and unlike a variable, that is common to all models,
// outlives their libraries, passes to a forked child and ends at exec.
class DriverOwner {
 public:
  static bool is_ancestor() {
    const long owner = find();
    return owner && owner != getpid();
  }

  static void claim() {
    if (find()) return;
    constexpr unsigned kCloseOnExec = 1;
    char name[64];
    snprintf(name, sizeof name, "%s%ld", kMark, long(getpid()));
    const int file = int(syscall(SYS_memfd_create, name, kCloseOnExec));  // glibc has it only since 2.27.
    if (file >= 0) mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0), close(file);
  }

 private:
  static constexpr char kMark[] = "nnc-opencl-owner-";

  static long find() {
    FILE* const maps = fopen("/proc/self/maps", "re");
    if (!maps) return 0;
    long owner = 0;
    for (char line[256]; !owner && fgets(line, sizeof line, maps);) {
      if (const char* const mark = strstr(line, kMark)) owner = atol(mark + strlen(kMark));
    }
    fclose(maps);
    return owner;
  }
};

// PoCL crashes if two threads are the first to list its devices. A mutex here would hold back only this library's
// threads, and a fork could leave it locked; a lock on the process's own folder has neither fault.
class ListingLock {
 public:
  ListingLock() {
    while (folder_ >= 0 && flock(folder_, LOCK_EX) && errno == EINTR) continue;
  }
  ListingLock(const ListingLock&) = delete;
  ~ListingLock() {
    if (folder_ >= 0) flock(folder_, LOCK_UN), close(folder_);
  }

 private:
  const int folder_ = open("/proc/self", O_RDONLY | O_CLOEXEC);
};

// Makes its folders, and writes it under another name first, so that nobody reads half of it.
inline void publish_file(const char* path, const void* head, size_t head_size, const void* body, size_t body_size) {
  char partial[kLongestPath + 8];
  snprintf(partial, sizeof partial, "%s.XXXXXX", path);
  for (char* slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    mkdir(partial, 0700);
  }
  const int file = mkostemp(partial, O_CLOEXEC);
  if (file < 0) return;
  const bool written = write(file, head, head_size) == ssize_t(head_size) &&
                       write(file, body, body_size) == ssize_t(body_size) && !fsync(file);
  if (close(file) || !written || rename(partial, path)) unlink(partial);
}

}  // namespace
}  // namespace nnc
