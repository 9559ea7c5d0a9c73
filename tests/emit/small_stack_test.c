/* small_stack_test INPUTS RESULTS RUNS THREADS...
 *
 * Runs an instance for each number of threads, on a stack of 64 KB, and checks that no thread allocates meanwhile.
 * Link it with --wrap=mmap and --wrap=mmap64, which 32-bit code calls. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tensors.h"

/* The guard is too wide for any frame to step over. */
enum { STACK = 64 << 10, GUARD = 16 << 20 };

/* These replace the C library's, and so also see what that allocates on the model's behalf. */
static int allocations;
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* old, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void* __real_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset);
void* __real_mmap64(void* address, size_t size, int protection, int flags, int file, off64_t offset);

static void* counted(void* memory) {
  __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
  return memory;
}
static int allocations_since_last_asked(void) { return __atomic_exchange_n(&allocations, 0, __ATOMIC_RELAXED); }

void* malloc(size_t size) { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void* realloc(void* old, size_t size) { return counted(__libc_realloc(old, size)); }
void* aligned_alloc(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size)); }
int posix_memalign(void** memory, size_t alignment, size_t size) {
  return (*memory = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}
void* __wrap_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  return counted(__real_mmap(address, size, protection, flags, file, offset));
}
void* __wrap_mmap64(void* address, size_t size, int protection, int flags, int file, off64_t offset) {
  return counted(__real_mmap64(address, size, protection, flags, file, offset));
}

static model_model* model;
static Tensors* tensors;

static void infer(void) { run_on(model, tensors); }

/* A thread would not do: some systems give none a stack this small. */
static void infer_on(char* stack) {
  ucontext_t caller, callee;
  CHECK(!getcontext(&callee));
  callee.uc_stack.ss_sp = stack;
  callee.uc_stack.ss_size = STACK;
  callee.uc_link = &caller;
  makecontext(&callee, infer, 0);
  CHECK(!swapcontext(&caller, &callee));
}

int main(int argc, char** argv) {
  char* guard = mmap(NULL, GUARD + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(argc > 4 && guard != MAP_FAILED && !mprotect(guard + GUARD, STACK, PROT_READ | PROT_WRITE));
  FILE* results = fopen(argv[2], "wb");
  CHECK(results);
  for (int k = 4; k < argc; ++k) {
    tensors = read_tensors(argv[1]);
    allocations_since_last_asked();
    CHECK(model_create(&(model_options){.threads = atoi(argv[k])}, &model) == model_OK);
    CHECK(allocations_since_last_asked() >= 2); /* The instance and its arena: so the count works. */
    for (int run = 0; run < atoi(argv[3]); ++run) infer_on(guard + GUARD);
    CHECK(allocations_since_last_asked() == 0);
    model_destroy(model);
    write_tensors(tensors, results);
  }
  return fclose(results);
}
