// NNAPI's operators on regions of NHWC images. Their operands are NNAPI's, without the layout flag.
#include <math.h>

#include "operators/box.h"
#include "operators/families.h"

namespace nnc::rt {
namespace {

enum RegionInput { kImages, kBoxes, kOwners, kHeight, kWidth, kStrideY, kStrideX, kSamplesY, kSamplesX };

constexpr int kMostSamples = 1024;     // Along one side of an output's pixel.
constexpr int kLongestSide = 1 << 23;  // Up to here a float tells pixels apart.

bool infer_regions(Layer& layer, Heap&, Error& error) {
  const bool samples = layer.op() == Op::ROI_ALIGN;
  const Shape& images = layer.input(kImages).shape;
  const int count = layer.input(kBoxes).shape[0];
  if (!require_floats(layer.input(kImages), 4, "the input", error) ||
      !require_floats(&layer.input(kBoxes), {2, {count, 4}}, "the boxes", error) ||
      !require_owners(layer.input(kOwners), count, error) ||
      !require_parameters(layer, kHeight, samples ? "iiffii" : "iiff", error)) {
    return false;
  }
  if (smaller(images[1], images[2]) < 1 || larger(images[1], images[2]) > kLongestSide) {
    return error.invalid("it cannot take images of %d by %d", images[1], images[2]);
  }
  const int height = integer_at(layer, kHeight), width = integer_at(layer, kWidth);
  if (!(height > 0 && width > 0 && real_at(layer, kStrideY) > 0 && real_at(layer, kStrideX) > 0)) {
    return error.invalid("its output's size and its strides must be positive");
  }
  if (samples &&
      larger(uint32_t(integer_at(layer, kSamplesY)), uint32_t(integer_at(layer, kSamplesX))) > kMostSamples) {
    return error.invalid("its sampling ratios must be from 0 to %d", kMostSamples);
  }
  return set_output(layer, 0, Type::kFloat32, {4, {count, height, width, images[3]}}, error);
}

// A box in the pixels of its image.
struct Region {
  Box box;
  const float* image;
  int height, width, channels;

  bool read(const Layer& layer, int index, Error& error) {
    const Shape& shape = layer.input(kImages).shape;
    height = shape[1], width = shape[2], channels = shape[3];
    const float scale_x = 1 / real_at(layer, kStrideX), scale_y = 1 / real_at(layer, kStrideY);
    const Box given = Box::at(layer.input(kBoxes), index);
    box = {given.left * scale_x, given.top * scale_y, given.right * scale_x, given.bottom * scale_y};
    int owner;
    if (!read_owner(layer.input(kOwners), index, shape[0], owner, error) || !box.check(error)) return false;
    image = layer.input(kImages).data<float>() + owner * height * width * channels;
    const bool is_inside = box.left >= 0 && box.top >= 0 && box.right <= float(width) && box.bottom <= float(height);
    return is_inside || error.invalid("box %d reaches outside its image", index);
  }
  const float* pixel(int y, int x) const { return image + (y * width + x) * channels; }
};

// The evenly spaced samples of one output pixel along one axis.
struct Samples {
  Samples(float start, float length, int parts, int part, int wanted, int extent) : last(extent - 1) {
    const float part_length = fmaxf(length, 1) / float(parts);
    count = wanted ? wanted : int(ceilf(part_length));
    spacing = part_length / float(count);
    first = part_length * float(part) + start + spacing / 2;
  }

  struct Between {
    int before, after;
    float share;  // Of `after`.
  };
  Between operator[](int index) const {
    const float position = first + spacing * float(index);
    const int before = int(position);
    return before >= last ? Between{last, last, 0} : Between{before, before + 1, position - float(before)};
  }

  float first, spacing;
  int count, last;
};

void align_pixel(const Layer& layer, const Region& region, int row, int column, float* result) {
  const Shape& shape = layer.output().shape;
  const Box& box = region.box;
  const Samples ys(box.top, box.height(), shape[1], row, integer_at(layer, kSamplesY), region.height);
  const Samples xs(box.left, box.width(), shape[2], column, integer_at(layer, kSamplesX), region.width);
  for (int k = 0; k < region.channels; ++k) {
    double total = 0;  // One bin may have millions of samples.
    for (int i = 0; i < ys.count; ++i) {
      for (int j = 0; j < xs.count; ++j) {
        const Samples::Between y = ys[i], x = xs[j];
        const auto along = [&](int line) {
          return (1 - x.share) * region.pixel(line, x.before)[k] + x.share * region.pixel(line, x.after)[k];
        };
        total += (1 - y.share) * along(y.before) + y.share * along(y.after);
      }
    }
    result[k] = float(total / (double(ys.count) * xs.count));
  }
}

// The input pixels that one output pixel covers along one axis. The box's corners are rounded, and both belong to it.
struct Cover {
  Cover(float start, float finish, int parts, int part, int extent) {
    const float origin = roundf(start), part_length = (roundf(finish) - origin + 1) / float(parts);
    begin = smaller(int(part_length * float(part) + origin), extent);
    end = smaller(int(ceilf(part_length * float(part + 1) + origin)), extent);
  }

  int begin, end;
};

void pool_pixel(const Layer& layer, const Region& region, int row, int column, float* result) {
  const Shape& shape = layer.output().shape;
  const Cover ys(region.box.top, region.box.bottom, shape[1], row, region.height);
  const Cover xs(region.box.left, region.box.right, shape[2], column, region.width);
  for (int k = 0; k < region.channels; ++k) result[k] = ys.begin < ys.end && xs.begin < xs.end ? -INFINITY : 0;
  for (int y = ys.begin; y < ys.end; ++y) {
    for (int x = xs.begin; x < xs.end; ++x) {
      for (int k = 0; k < region.channels; ++k) result[k] = larger(result[k], region.pixel(y, x)[k]);
    }
  }
}

bool run_regions(const Layer& layer, void*, Error& error) {
  const Shape& shape = layer.output().shape;
  const auto compute = layer.op() == Op::ROI_ALIGN ? align_pixel : pool_pixel;
  float* result = layer.output().data<float>();
  for (int index = 0; index < shape[0]; ++index) {
    Region region;
    if (!region.read(layer, index, error)) return false;
    for (int row = 0; row < shape[1]; ++row) {
      for (int column = 0; column < shape[2]; ++column, result += shape[3]) compute(layer, region, row, column, result);
    }
  }
  return true;
}

bool infer_keypoints(Layer& layer, Heap&, Error& error) {
  const Shape& maps = layer.input().shape;
  if (!require_floats(layer.input(), 4, "the heatmaps", error)) return false;
  if (maps[1] != maps[2] || maps[1] < 2) return error.invalid("a heatmap must be a square of 2 by 2 or more");
  return require_floats(&layer.input(kBoxes), {2, {maps[0], 4}}, "the boxes", error) &&
         set_output(layer, 0, Type::kFloat32, {2, {maps[0], maps[3]}}, error) &&
         set_output(layer, 1, Type::kFloat32, {3, {maps[0], maps[3], 2}}, error);
}

struct Peak {
  float x, y, score;
};

// From the greatest pixel, one step of Newton's method towards the top of the surface through its neighbours.
Peak find_peak(const float* map, int side, int stride) {
  int best = 0;
  for (int k = 1; k < side * side; ++k) best = map[k * stride] > map[best * stride] ? k : best;
  const auto mirrored = [=](int position) { return position < 0 ? 1 : position == side ? side - 2 : position; };
  const auto at = [&](int dy, int dx) {
    return map[(mirrored(best / side + dy) * side + mirrored(best % side + dx)) * stride];
  };
  Peak peak = {float(best % side), float(best / side), at(0, 0)};

  const float gx = (at(0, 1) - at(0, -1)) / 2, gy = (at(1, 0) - at(-1, 0)) / 2;
  const float xx = at(0, -1) - 2 * at(0, 0) + at(0, 1), yy = at(-1, 0) - 2 * at(0, 0) + at(1, 0);
  const float xy = (at(1, 1) - at(1, -1) - at(-1, 1) + at(-1, -1)) / 4, determinant = xx * yy - xy * xy;
  constexpr float kSingular = 1e-5f, kLongestStep = 1.5f;
  if (fabsf(determinant) < kSingular * (1 + xx * yy)) return peak;
  float dx = (xy * gy - yy * gx) / determinant, dy = (xy * gx - xx * gy) / determinant;
  const float length = fmaxf(fabsf(dx), fabsf(dy));
  if (length > kLongestStep) dx *= kLongestStep / length, dy *= kLongestStep / length;
  peak.score += gx * dx + gy * dy + (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) / 2;
  return {peak.x + dx, peak.y + dy, peak.score};
}

bool run_keypoints(const Layer& layer, void*, Error& error) {
  const int side = layer.input().shape[1], points = layer.input().shape[3];
  for (int k = 0; k < layer.output().elements(); ++k) {
    const Box box = Box::at(layer.input(kBoxes), k / points);
    if (!box.check(error)) return false;
    const Peak peak =
        find_peak(layer.input().data<float>() + k / points * side * side * points + k % points, side, points);
    layer.output(0).data<float>()[k] = peak.score;
    layer.output(1).data<float>()[2 * k] = (peak.x + 0.5f) / float(side) * box.width() + box.left;
    layer.output(1).data<float>()[2 * k + 1] = (peak.y + 0.5f) / float(side) * box.height() + box.top;
  }
  return true;
}

constexpr Operator kOperators[] = {
    {Op::ROI_ALIGN, 9, 9, 1, infer_regions, run_regions},
    {Op::ROI_POOLING, 7, 7, 1, infer_regions, run_regions},
    {Op::HEATMAP_MAX_KEYPOINT, 2, 2, 2, infer_keypoints, run_keypoints},
};

}  // namespace

const Family kRegions = kOperators;

}  // namespace nnc::rt
