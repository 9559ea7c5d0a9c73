// Keeping threads on chosen processors, such as the big cores of a big.LITTLE chip.
#pragma once

#include <sched.h>
#include <stdint.h>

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
    bound_ = !sched_getaffinity(0, sizeof previous_, &previous_) && !sched_setaffinity(0, sizeof wanted, &wanted);
  }
  ScopedAffinity(const ScopedAffinity&) = delete;
  ~ScopedAffinity() {
    if (bound_) sched_setaffinity(0, sizeof previous_, &previous_);
  }

  bool bound() const { return bound_; }

 private:
  cpu_set_t previous_;
  bool bound_ = false;
};

}  // namespace
}  // namespace nnc
