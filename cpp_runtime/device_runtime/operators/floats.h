// For the operators that exist only in float32: exact operand checks, and scalar operands as parameters.
#pragma once

#include "operators/checks.h"

namespace nnc::rt {

bool require_floats(const Tensor& x, int rank, const char* what, Error& error);
// It may not be omitted.
bool require_floats(const Tensor* x, const Shape& shape, const char* what, Error& error);
bool require_shape(const Tensor& x, const Shape& shape, const char* what, Error& error);

// From input `first` on there are constant scalars, one for each letter: i for int32, f for float32, b for bool.
bool require_parameters(const Layer& layer, size_t first, const char* types, Error& error);
inline int32_t integer_at(const Layer& layer, size_t k) { return *layer.input(k).data<int32_t>(); }
inline float real_at(const Layer& layer, size_t k) { return *layer.input(k).data<float>(); }
inline bool flag_at(const Layer& layer, size_t k) { return *layer.input(k).data<uint8_t>(); }

// Checks the output's type, and gives it its shape.
bool set_output(Layer& layer, size_t k, Type type, const Shape& shape, Error& error);

}  // namespace nnc::rt
