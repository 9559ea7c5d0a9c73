/* A QEMU plugin for a guest with one thread. At each system call it prints its number and the instructions so far.
 *
 * Distributions do not ship qemu-plugin.h, so this declares the little that it needs. */
#include <inttypes.h>
#include <stdio.h>

struct block;
typedef void Translated(uint64_t id, struct block* block);
typedef void Executed(unsigned cpu, void* data);
typedef void Syscall(uint64_t id, unsigned cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                     uint64_t, uint64_t, uint64_t);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, Translated* callback);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block* block, Executed* callback, int flags, void* data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, Syscall* callback);
size_t qemu_plugin_tb_n_insns(const struct block* block);

int qemu_plugin_version = API_VERSION; /* 1 up to QEMU 8, and then 2. */

static uint64_t instructions;

static void executed(unsigned, void* count) { instructions += (uintptr_t)count; }

static void translated(uint64_t, struct block* block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void*)qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t, unsigned, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                   uint64_t, uint64_t) {
  printf("syscall %" PRId64 " after %" PRIu64 "\n", number, instructions);
  fflush(stdout);
}

int qemu_plugin_install(uint64_t id, const void*, int, char**) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
  qemu_plugin_register_vcpu_syscall_cb(id, called);
  return 0;
}
