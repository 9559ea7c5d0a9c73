#include "nnapi/memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace nnc::rt;
using namespace nnc::rt::nnapi;

ANeuralNetworksMemory::~ANeuralNetworksMemory() {
  if (address) munmap(address, size);
}

uint8_t* ANeuralNetworksMemory::range(size_t offset, size_t length, Error& error) const {
  if (offset <= size && length <= size - offset) return static_cast<uint8_t*>(address) + offset;
  error.invalid("%zu bytes at offset %zu do not lie within a memory of %zu bytes", length, offset, size);
  return nullptr;
}

int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory) {
  if (!memory) return null_argument(__func__);
  *memory = nullptr;
  struct stat file;
  if (fstat(fd, &file) != 0) return fail(ANEURALNETWORKS_BAD_DATA, "%d is not an open file descriptor", fd);
  if (size == 0 || !(protect & (PROT_READ | PROT_WRITE))) {
    return fail(ANEURALNETWORKS_BAD_DATA, "a memory needs a size, and PROT_READ or PROT_WRITE");
  }
  if (offset % size_t(sysconf(_SC_PAGESIZE)) != 0) {
    return fail(ANEURALNETWORKS_BAD_DATA, "the offset %zu is not a multiple of the page size", offset);
  }
  // Mapping beyond the end would succeed, and using it would raise SIGBUS.
  const uint64_t file_size = uint64_t(file.st_size);
  if (S_ISREG(file.st_mode) && (offset > file_size || size > file_size - offset)) {
    return fail(ANEURALNETWORKS_BAD_DATA, "%zu bytes at offset %zu reach beyond the end of the file", size, offset);
  }
  void* const address = mmap(nullptr, size, PROT_READ | (protect & PROT_WRITE), MAP_SHARED, fd, off_t(offset));
  if (address == MAP_FAILED) return fail(ANEURALNETWORKS_UNMAPPABLE, "cannot map the file: %s", strerror(errno));
  if (const int status = create_as(*memory)) return munmap(address, size), status;
  (*memory)->address = address, (*memory)->size = size, (*memory)->is_writable = protect & PROT_WRITE;
  return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer* ahwb, ANeuralNetworksMemory** memory) {
  if (!ahwb || !memory) return null_argument(__func__);
  *memory = nullptr;
  return fail(ANEURALNETWORKS_UNMAPPABLE, "only Android has hardware buffers; use ANeuralNetworksMemory_createFromFd");
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory) { release(memory); }
