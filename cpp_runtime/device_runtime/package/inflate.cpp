#include "package/inflate.h"

#include <dlfcn.h>

namespace nnc::rt {
namespace {

// The layout of zlib's z_stream, which is fixed for all of version 1.
struct Stream {
  struct Side {
    const uint8_t* next;
    unsigned available;
    unsigned long total;

    void refill(const uint8_t* end) { available = unsigned(smaller<size_t>(size_t(end - next), 1 << 30)); }
  } in, out;
  void* message_state_and_allocator[5];
  int data_type;
  unsigned long checksum, reserved;
};

constexpr int kOk = 0, kStreamEnd = 1, kRawWindowBits = -15;

bool inflate_with(void* zlib, Bytes packed, Span<uint8_t> plain, Error& error) {
  const auto start = reinterpret_cast<int (*)(Stream*, int, const char*, int)>(dlsym(zlib, "inflateInit2_"));
  const auto step = reinterpret_cast<int (*)(Stream*, int)>(dlsym(zlib, "inflate"));
  const auto finish = reinterpret_cast<int (*)(Stream*)>(dlsym(zlib, "inflateEnd"));
  Stream stream = {};
  if (!start || !step || !finish || start(&stream, kRawWindowBits, "1", sizeof stream) != kOk) {
    return error.unsupported("it is deflated, and this system's zlib does not start; unzip the package");
  }
  stream.in.next = packed.data, stream.out.next = plain.data;
  int status = kOk;
  while (status == kOk) stream.in.refill(packed.end()), stream.out.refill(plain.end()), status = step(&stream, 0);
  finish(&stream);
  return (status == kStreamEnd && stream.out.next == plain.end()) || error.invalid("its deflated data is damaged");
}

}  // namespace

bool inflate(Bytes packed, Span<uint8_t> plain, Error& error) {
  void* zlib = dlopen("libz.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!zlib) zlib = dlopen("libz.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!zlib)
    return error.unsupported("it is deflated, and this system has no zlib; unzip the package, or zip it with -0");
  const bool inflated = inflate_with(zlib, packed, plain, error);
  dlclose(zlib);
  return inflated;
}

}  // namespace nnc::rt
