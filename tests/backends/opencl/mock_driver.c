/* An OpenCL library that can only list its one device, which has the NAME and the TYPE that the build defines. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { DEVICE_TYPE = 0x1000, DEVICE_NAME = 0x102B };

int32_t clGetPlatformIDs(uint32_t most, void** platforms, uint32_t* count) {
  if (most) platforms[0] = (void*)1;
  return *count = 1, 0;
}

int32_t clGetPlatformInfo(void* platform, uint32_t what, size_t room, void* answer, size_t* size) {
  return strcpy(answer, "Mock"), 0;
}

int32_t clGetDeviceIDs(void* platform, uint64_t type, uint32_t most, void** devices, uint32_t* count) {
  static int callers; /* Like PoCL, it cannot serve two at once. */
  const int is_alone = __atomic_add_fetch(&callers, 1, __ATOMIC_SEQ_CST) == 1;
  usleep(5000);
  __atomic_sub_fetch(&callers, 1, __ATOMIC_SEQ_CST);
  if (!is_alone) __builtin_trap();
  if (most) devices[0] = (void*)1;
  return *count = 1, TYPE ? 0 : -5;
}

int32_t clGetDeviceInfo(void* device, uint32_t what, size_t room, void* answer, size_t* size) {
  if (what == DEVICE_NAME) return strcpy(answer, NAME), 0;
  if (what == DEVICE_TYPE) return *(uint64_t*)answer = TYPE, 0;
  return *(uint32_t*)answer = 1, 0;
}
