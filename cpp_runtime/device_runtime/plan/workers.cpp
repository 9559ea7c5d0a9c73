#include "plan/step.h"
#include "threads/affinity.h"
#include "threads/big_cores.h"
#include "threads/thread_pool.h"

namespace nnc::rt {
namespace {

// These have internal linkage, so the header cannot name them.
struct Team {
  ThreadPool pool;
  uint64_t cores = 0;  // The big ones, if the threads keep to those.
  alignas(ScopedAffinity) char caller[sizeof(ScopedAffinity)];
};

Team& team(void* opaque) { return *static_cast<Team*>(opaque); }

}  // namespace

Workers::~Workers() {
  if (pool_) team(pool_).~Team();
}

bool Workers::start(int threads, uint64_t scratch_bytes, Error& error) {
  constexpr int kMostThreads = 64;
  if (threads < 1 || threads > kMostThreads) {
    return error.invalid("the number of threads is %d, not between 1 and %d", threads, kMostThreads);
  }
  if (scratch_bytes > uint64_t(PTRDIFF_MAX) / 2 / threads) {
    return error.out_of_memory();
  }
  scratch_bytes_ = size_t(scratch_bytes + Heap::kAlignment - 1) / Heap::kAlignment * Heap::kAlignment;
  scratch_ = static_cast<char*>(heap_.bytes(uint64_t(scratch_bytes_) * threads, error));
  if (!scratch_ || !(pool_ = heap_.make<Team>(error))) return false;
#if defined(__arm__) || defined(__aarch64__)
  team(pool_).cores = big_cores(allowed_processors(), threads);
#endif
  const ScopedAffinity for_workers(team(pool_).cores);
  const int failure = team(pool_).pool.start(threads);
  return !failure || error.device("cannot start %d threads: %s", threads, strerror(failure));
}

void Workers::wake() {
  Team& own = team(pool_);
  new (Placed{own.caller}) ScopedAffinity(own.cores ? own.cores & allowed_processors() : 0);
  own.pool.wake();
}

void Workers::rest() {
  team(pool_).pool.rest();
  reinterpret_cast<ScopedAffinity*>(team(pool_).caller)->~ScopedAffinity();
}

void Workers::share(Work work, const void* context, int items, int chunks) {
  if (chunks == 0 || items < 2) return work(context, scratch(), 0, items);
  const struct Call {
    const Workers& workers;
    Work work;
    const void* context;
  } call = {*this, work, context};
  const auto run = [](const void* opaque, int thread, int begin, int end) {
    const Call& each = *static_cast<const Call*>(opaque);
    each.work(each.context, each.workers.scratch(thread), begin, end);
  };
  team(pool_).pool.run({run, &call, items, chunks});
}

}  // namespace nnc::rt
