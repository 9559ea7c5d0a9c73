// The threads of one model. A layer can take less time than waking a thread does, so workers are woken once for a
// whole inference, spin between its jobs, and sleep between inferences.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "threads/ranges.h"

namespace nnc {
namespace {

// Waits busily for some tens of microseconds. After that it offers the core to others on every turn, because the
// thread that it waits for may need this very core.
class Spinner {
 public:
  bool tired() const { return turns_ == kBusyTurns; }

  void wait() {
    if (tired()) {
      sched_yield();
      return;
    }
    ++turns_;
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__) || __ARM_ARCH >= 7
    asm volatile("isb");  // Most cores take no time over `yield`.
#endif
  }

 private:
  static constexpr int kBusyTurns = 2048;
  int turns_ = 0;
};

class ThreadPool {
 public:
  using ParallelFor = void (*)(void* context, void (*task)(void* argument, int index), void* argument, int count);

  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;

  ~ThreadPool() {
    if (!is_forked()) stop_workers();
    free(workers_);
    free(runs_);
  }

  // `threads` counts the caller. Given a `parallel_for`, the pool borrows its threads. Returns an errno value.
  int start(int threads, ParallelFor parallel_for = nullptr, void* context = nullptr) {
    threads_ = threads;
    parallel_for_ = parallel_for;
    context_ = context;
    if (threads == 1) return 0;
    const size_t bytes = size_t(threads) * sizeof(Ranges::Run);
    if (const int error = posix_memalign(&runs_, alignof(Ranges::Run), bytes)) return error;
    ranges_.attach(static_cast<Ranges::Run*>(memset(runs_, 0, bytes)), threads);
    return parallel_for ? 0 : start_workers();
  }

  // Bracket an inference. In a forked child the caller works alone.
  void wake() {
    if (threads_ > 1 && is_forked()) threads_ = 1, started_ = 0;
    if (started_) announce(kRunning);
  }
  void rest() {
    if (started_) __atomic_store_n(&state_, kResting, __ATOMIC_RELAXED);
  }

  // The caller works as thread 0, and returns when all items are done.
  void run(const Job& job) {
    if (threads_ == 1) return job.run(job.context, 0, 0, job.items);
    ranges_.deal(job);
    if (parallel_for_) {
      const auto task = [](void* ranges, int thread) { static_cast<Ranges*>(ranges)->work(thread); };
      return parallel_for_(context_, task, &ranges_, threads_);
    }
    ranges_.work(0);
    for (Spinner spinner; !ranges_.done();) spinner.wait();
  }

 private:
  static constexpr int kResting = 0, kRunning = 1, kStopping = 2;

  struct Worker {
    ThreadPool* pool;
    int thread;
    pthread_t handle;
  };

  // A child has none of the threads, but its copies of the mutex and the condition still count them. A handler for
  // pthread_atfork would outlive a library that is unloaded.
  bool is_forked() const { return getpid() != process_; }

  void stop_workers() {
    if (started_) announce(kStopping);
    for (int index = 0; index < started_; ++index) pthread_join(workers_[index].handle, nullptr);
    pthread_cond_destroy(&changed_);
    pthread_mutex_destroy(&mutex_);
  }

  int start_workers() {
    workers_ = static_cast<Worker*>(calloc(size_t(threads_ - 1), sizeof(Worker)));
    if (!workers_) return ENOMEM;
    // Workers inherit this mask, and so leave the program's signals to the program's threads. Faults are their own.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    constexpr int kFaults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    for (const int fault : kFaults) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int error = 0;
    while (!error && started_ < threads_ - 1) {
      Worker& worker = workers_[started_];
      worker.pool = this;
      worker.thread = started_ + 1;
      error = pthread_create(&worker.handle, nullptr, worker_main, &worker);
      started_ += !error;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return error;
  }

  static void* worker_main(void* argument) {
    const Worker& worker = *static_cast<Worker*>(argument);
    while (worker.pool->sleep()) worker.pool->serve(worker.thread);
    return nullptr;
  }

  // Returns a moment after an inference ends, unless the next one starts within that grace.
  void serve(int thread) {
    for (Spinner spinner, grace; !grace.tired();) {
      if (ranges_.has_work(thread)) {
        ranges_.work(thread);
        spinner = {};
      } else if (state() == kRunning) {
        spinner.wait();
        grace = {};
      } else {
        grace.wait();
      }
    }
  }

  // Returns false when the pool stops.
  bool sleep() {
    pthread_mutex_lock(&mutex_);
    while (state() == kResting) pthread_cond_wait(&changed_, &mutex_);
    pthread_mutex_unlock(&mutex_);
    return state() != kStopping;
  }

  void announce(int state) {
    pthread_mutex_lock(&mutex_);
    __atomic_store_n(&state_, state, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&mutex_);
    pthread_cond_broadcast(&changed_);
  }

  int state() const { return __atomic_load_n(&state_, __ATOMIC_RELAXED); }

  Ranges ranges_;
  void* runs_ = nullptr;
  const pid_t process_ = getpid();
  int threads_ = 1;
  ParallelFor parallel_for_ = nullptr;
  void* context_ = nullptr;
  Worker* workers_ = nullptr;
  int started_ = 0;
  int state_ = kResting;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
};

}  // namespace
}  // namespace nnc
