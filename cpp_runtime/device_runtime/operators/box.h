// Axis-aligned boxes, as NNAPI's detection operators have them.
#pragma once

#include "operators/floats.h"

namespace nnc::rt {

// These have as many results as the data makes, so all of their inputs must be constant.
constexpr bool has_shapes_from_data(Op op) { return op == Op::BOX_WITH_NMS_LIMIT || op == Op::GENERATE_PROPOSALS; }

struct Box {
  float left, top, right, bottom;

  static Box at(const Tensor& boxes, int index) {
    const float* const corners = boxes.data<float>() + 4 * index;
    return {corners[0], corners[1], corners[2], corners[3]};
  }
  void store(const Tensor& boxes, int index) const {
    float* const corners = boxes.data<float>() + 4 * index;
    corners[0] = left, corners[1] = top, corners[2] = right, corners[3] = bottom;
  }

  float width() const { return right - left; }
  float height() const { return bottom - top; }

  bool check(Error& error) const {
    if (left <= right && top <= bottom) return true;
    return error.invalid("the box from (%g, %g) to (%g, %g) ends before it starts", left, top, right, bottom);
  }
};

// For each box, the number of its image.
inline bool require_owners(const Tensor& owners, int boxes, Error& error) {
  return require_type(owners, Type::kInt32, error) && require_shape(owners, {1, {boxes}}, "the batch indices", error);
}

inline bool read_owner(const Tensor& owners, int box, int images, int& image, Error& error) {
  image = owners.data<int32_t>()[box];
  return (image >= 0 && image < images) || error.invalid("box %d is of image %d, but there are %d", box, image, images);
}

}  // namespace nnc::rt
