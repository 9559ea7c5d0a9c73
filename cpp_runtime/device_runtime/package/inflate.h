// Inflating through the system's zlib, which is loaded only when it is needed.
#pragma once

#include "base/error.h"
#include "package/bytes.h"

namespace nnc::rt {

// A raw deflate stream, which must fill `plain` exactly.
bool inflate(Bytes packed, Span<uint8_t> plain, Error& error);

}  // namespace nnc::rt
