// A machine of eight processors, some of them offline. The scheduler's calls and its files are replaced here.
#include "check.h"
#include "platform/linux.h"

static uint64_t mask, online;
static bool has_proc;

int sched_getaffinity(pid_t, size_t size, cpu_set_t* set) noexcept {
  const uint64_t visible = mask & online;
  return memcpy(memset(set, 0, size), &visible, sizeof visible), 0;
}

int sched_setaffinity(pid_t, size_t, const cpu_set_t* set) noexcept {
  uint64_t wanted;
  memcpy(&wanted, set, sizeof wanted);
  return wanted & online ? (mask = wanted & 0xff, 0) : -1;
}

int open(const char* path, int, ...) {
  if (!has_proc) return -1;
  const int file = memfd_create("text", 0);
  dprintf(file, strstr(path, "present") ? "0-7\n" : "Name:\tx\nCpus_allowed:\t00000000,%08x\n", unsigned(mask));
  return lseek(file, 0, SEEK_SET), file;
}

static bool comes_back(uint64_t before, uint64_t now_online, uint64_t wanted) {
  mask = before, online = now_online;
  {
    const nnc::ScopedAffinity affinity(wanted);
    CHECK(affinity.bound() == bool(wanted & online));
    CHECK(!affinity.bound() || nnc::allowed_processors() == (wanted & online));
  }
  return mask == before;
}

int main() {
  has_proc = true;
  for (uint64_t before = 1; before < 0x100; ++before) {
    for (uint64_t now_online = 0x1f; now_online < 0x100; now_online += 0x10) {
      if (before & now_online) CHECK(comes_back(before, now_online, 0x30) && comes_back(before, now_online, 0x80));
    }
  }
  has_proc = false;
  CHECK(comes_back(0xff, 0x3f, 0x30) && comes_back(0x3c, 0xff, 0x30) && comes_back(0x1c, 0x3f, 0x10));
}
