// The numbers in a FlexBuffers map, which is what converters write as a custom operator's options.
#pragma once

#include "base/span.h"

namespace nnc::rt {

// False if the bytes are damaged, or have no number or truth under that key.
bool find_number(Span<const uint8_t> map, const char* key, double& number);

}  // namespace nnc::rt
