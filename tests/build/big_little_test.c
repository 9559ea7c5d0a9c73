/* The library on an Odroid XU4: QEMU serves its sysfs, and the scheduler's calls are replaced here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "check.h"
#include "toy.h"

static uint64_t current = 0xff, last_bound, of_workers;

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t* set) {
  CHECK(thread == 0);
  memcpy(memset(set, 0, size), &current, sizeof current);
  return 0;
}

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t* set) {
  CHECK(thread == 0 && size >= sizeof current);
  last_bound = current;
  memcpy(&current, set, sizeof current);
  current &= 0xff;
  return 0;
}

int pthread_create(pthread_t* handle, const pthread_attr_t* attributes, void* (*start)(void*), void* argument) {
  of_workers = current;
  return ((__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(handle, attributes, start, argument);
}

static void in_turn(void* context, void (*task)(void*, int), void* argument, int count) {
  (void)context;
  while (count--) task(argument, count);
}

/* Returns the processors that the caller had during a run, given that it had `allowed` before. */
static uint64_t during_a_run(toy_options options, uint64_t allowed) {
  static float x[toy_INPUT_0_ELEMENTS], y[toy_OUTPUT_0_ELEMENTS], rows[toy_OUTPUT_1_ELEMENTS];
  static int8_t index, echo;
  toy_tensor in[] = {toy_input(0, x), toy_input(1, &index)};
  toy_tensor out[] = {toy_output(0, y), toy_output(1, rows), toy_output(2, &echo)};
  toy_model* model;
  current = 0xff;
  CHECK(!toy_create(&options, &model) && current == 0xff);
  last_bound = current = allowed;
  CHECK(!toy_run(model, in, 2, out, 3) && current == allowed);
  toy_destroy(model);
  return last_bound;
}

int main(void) {
  CHECK(during_a_run((toy_options){.threads = 1}, 0xff) == 0xf0);
  CHECK(during_a_run((toy_options){.threads = 4}, 0xff) == 0xf0 && of_workers == 0xf0);
  CHECK(during_a_run((toy_options){.threads = 5}, 0xff) == 0xff && of_workers == 0xff);
  CHECK(during_a_run((toy_options){.threads = 2, .affinity = 0x03}, 0xff) == 0x03 && of_workers == 0x03);
  CHECK(during_a_run((toy_options){.threads = 2, .affinity = UINT64_MAX}, 0xff) == 0xff && of_workers == 0xff);
  CHECK(during_a_run((toy_options){.threads = 2, .parallel_for = in_turn}, 0xff) == 0xff);
  CHECK(during_a_run((toy_options){.threads = 1}, 0x3c) == 0x30);
  CHECK(during_a_run((toy_options){.threads = 1}, 0x0f) == 0x0f);
  return 0;
}
