// The geometry that convolutions and pools share.
#pragma once

#include "graph/operator.h"

namespace nnc::rt {

// Checks a window of `options.filter_h` by `filter_w` over `image`, makes its padding explicit, and gives the result
// its shape. Any coordinate in the padded image fits an int, and so does the sum of two.
bool slide_window(Options& options, const Shape& image, int channels, Shape& result, Error& error);

}  // namespace nnc::rt
