// The 64-bit fingerprint of Geoff Pike's FarmHash, which LSH_PROJECTION is defined by.
#pragma once

#include "base/span.h"

namespace nnc::rt {

// Of at least four bytes.
uint64_t fingerprint(Span<const uint8_t> bytes);

}  // namespace nnc::rt
