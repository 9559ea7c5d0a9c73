// Keeping threads on chosen processors, such as the big cores of a big.LITTLE chip.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace nnc {
namespace {

// Those that the calling thread may run on; 0 if some of them have no bit.
inline uint64_t allowed_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed)) return 0;
  uint64_t processors = 0;
  for (int processor = 0; processor < 64; ++processor) {
    if (CPU_ISSET(processor, &allowed)) processors |= uint64_t(1) << processor;
  }
  return __builtin_popcountll(processors) == CPU_COUNT(&allowed) ? processors : 0;
}

// Without stdio, which would allocate during a run. The text is empty if there is no such file.
template <size_t kSize>
void read_start(const char* path, char (&text)[kSize]) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const ssize_t length = file < 0 ? 0 : read(file, text, kSize - 1);
  if (file >= 0) close(file);
  text[length > 0 ? length : 0] = 0;
}

// Online or not; -1 if that is unknown.
inline int count_processors() {
  static int known = 0;
  if (const int count = __atomic_load_n(&known, __ATOMIC_RELAXED)) return count;
  char range[64];
  read_start("/sys/devices/system/cpu/present", range);
  const int count = strncmp(range, "0-", 2) || strchr(range, ',') ? -1 : atoi(range + 2) + 1;
  return __atomic_store_n(&known, count, __ATOMIC_RELAXED), count;
}

// The first 64 bits of the calling thread's mask, which count offline processors too; 0 without /proc.
inline uint64_t stated_processors() {
  char path[64], status[4096];
  snprintf(path, sizeof path, "/proc/self/task/%ld/status", syscall(SYS_gettid));
  read_start(path, status);
  char* const line = strstr(status, "\nCpus_allowed:");
  uint64_t processors = 0;
  for (char* next = line ? strchr(line, ':') : status; *next == ':' || *next == ',';) {
    processors = processors << 32 | strtoul(next + 1, &next, 16);
  }
  return processors;
}

// Binds the calling thread, for as long as this object lives, to the processors whose bits are set; 0 leaves it free.
// Threads that it starts meanwhile inherit the binding and keep it.
class ScopedAffinity {
 public:
  explicit ScopedAffinity(uint64_t processors) {
    if (!processors) return;
    cpu_set_t wanted;
    CPU_ZERO(&wanted);
    for (int processor = 0; processor < 64; ++processor) {
      if (processors >> processor & 1) CPU_SET(processor, &wanted);
    }
    if (sched_getaffinity(0, sizeof previous_, &previous_) || (bound_ = CPU_EQUAL(&wanted, &previous_))) return;
    changed_ = true;
    if (CPU_COUNT(&previous_) != count_processors()) add_offline_processors();
    bound_ = !sched_setaffinity(0, sizeof wanted, &wanted);
  }
  ScopedAffinity(const ScopedAffinity&) = delete;
  ~ScopedAffinity() {
    if (changed_) sched_setaffinity(0, sizeof previous_, &previous_);
  }

  bool bound() const { return bound_; }

 private:
  // sched_getaffinity leaves them out, so the thread would never get them back. Asking for all shows which they are.
  void add_offline_processors() {
    const uint64_t visible = allowed_processors(), stated = stated_processors();
    cpu_set_t all, online;
    memset(&all, 0xff, sizeof all);
    if (sched_setaffinity(0, sizeof all, &all) || sched_getaffinity(0, sizeof online, &online)) return;
    if (visible && !(visible & ~stated)) {
      for (int processor = 0; processor < 64; ++processor) {
        if (stated >> processor & 1 && !CPU_ISSET(processor, &online)) CPU_SET(processor, &previous_);
      }
    } else if (CPU_EQUAL(&previous_, &online)) {
      previous_ = all;  // /proc does not say, but the thread does not look bound.
    }
  }

  cpu_set_t previous_;
  bool bound_ = false, changed_ = false;
};

}  // namespace
}  // namespace nnc
