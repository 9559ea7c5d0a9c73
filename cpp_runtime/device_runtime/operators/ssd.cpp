// TFLite_Detection_PostProcess: an SSD's boxes, classes, scores and number of detections. Unused rows are zeros.
#include "kernels/ranking.h"
#include "operators/families.h"
#include "operators/flexbuffer.h"
#include "operators/numbers.h"

namespace nnc::rt {
namespace {

constexpr int kSides = 4;

// It is also the geometry of one line's suppression.
struct Detector {
  static constexpr float decay = 0;

  int boxes, count;
  float score_threshold, overlap_threshold;
  int labels, detections, labels_per_box;
  bool is_per_class;
  float scales[kSides];
};
using Candidate = Suppress<Detector>::Candidate;

struct Detection {
  float score;
  int32_t box, label;
};

// A list of the best so far. Of equal ones the earlier stays in front.
struct Best {
  Detection* entries;
  int capacity, size = 0;

  void offer(Detection next) {
    int place = size;
    if (size < capacity) ++size;
    for (; place > 0 && next.score > entries[place - 1].score; --place) {
      if (place < capacity) entries[place] = entries[place - 1];
    }
    if (place < capacity) entries[place] = next;
  }
};

// Other keys, which converters copy from TensorFlow's node, mean nothing.
bool read_settings(Span<const uint8_t> options, Detector& d, Error& error) {
  bool is_complete = true;
  const auto given = [&](const char* key) {
    double number = 0;
    is_complete &=
        find_number(options, key, number) || error.invalid("its option '%s' is missing, or is not a number", key);
    return number;
  };
  const auto given_or = [&](const char* key, double otherwise) {
    double number;
    return find_number(options, key, number) ? number : otherwise;
  };
  d.detections = cast<int>(given("max_detections")), d.labels = cast<int>(given("num_classes"));
  d.labels_per_box = cast<int>(given("max_classes_per_detection"));
  d.is_per_class = given_or("use_regular_nms", 0) != 0;
  d.count = d.is_per_class ? smaller(cast<int>(given_or("detections_per_class", 100)), d.detections) : d.detections;
  // A score that equals the threshold counts. Kernels may read a denormal as 0.
  const float below = __builtin_nextafterf(float(given("nms_score_threshold")), -__builtin_inff());
  d.score_threshold = below < 0 ? smaller(below, -__FLT_MIN__) : below;
  d.overlap_threshold = float(given("nms_iou_threshold"));
  const char* const kScales[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
  for (int k = 0; k < kSides; ++k) d.scales[k] = float(given(kScales[k]));
  return is_complete && ((d.count > 0 && d.labels > 0 && d.labels_per_box > 0 && d.overlap_threshold > 0 &&
                          d.overlap_threshold <= 1) ||
                         error.invalid("its limits or its overlap are out of range"));
}

bool infer_detector(Layer& layer, Heap& heap, Error& error) {
  Detector* const d = heap.make<Detector>(error);
  if (!(layer.context = d) || !read_settings(layer.node->custom_options, *d, error)) return false;
  for (size_t k = 0; k < 3; ++k) {
    if (!require_kind(layer.input(k), kReals, error) || !require_rank(layer.input(k), k < 2 ? 3 : 2, error))
      return false;
  }
  // Key points may follow a box's four numbers, and a background class may come before the others.
  const Shape &codes = layer.input(0).shape, &scores = layer.input(1).shape;
  d->boxes = codes[1];
  if (codes[2] < kSides || scores[0] != codes[0] || scores[1] != d->boxes ||
      layer.input(2).shape != Shape{2, {d->boxes, kSides}}) {
    return error.invalid("its boxes %s, its scores %s and its anchors do not agree", codes.text().chars,
                         scores.text().chars);
  }
  if (scores[2] != d->labels && scores[2] - 1 != d->labels) {
    return error.invalid("%s does not score %d classes", scores.text().chars, d->labels);
  }
  Shape shape;
  if (!Extents().add(codes[0]).add(int64_t(d->detections) * d->labels_per_box).add(kSides).assign(shape, error))
    return false;
  for (size_t k = 0; k < 4; ++k) {
    if (!require_type(layer.output(k), Type::kFloat32, error)) return false;
    layer.output(k).shape = shape, layer.output(k).shape.rank = k == 0 ? 3 : k < 3 ? 2 : 1;
  }
  layer.scratch_bytes = (sizeof(float) * (uint64_t(d->labels) + kSides + 1) + sizeof(Candidate)) * d->boxes +
                        (2 * sizeof(float) + sizeof(Detection)) * uint64_t(shape[1]);
  return true;
}

void decode(const Layer& layer, const Detector& d, int image, float* corners) {
  const Numbers codes(layer.input(0)), anchors(layer.input(2));
  for (int box = 0; box < d.boxes; ++box, corners += kSides) {
    float code[kSides], anchor[kSides];
    codes.load((image * d.boxes + box) * layer.input(0).shape[2], kSides, code);
    anchors.load(box * kSides, kSides, anchor);
    for (int k = 0; k < 2; ++k) {
      const float centre = code[k] / d.scales[k] * anchor[k + 2] + anchor[k];
      const float half = scalar::exp(code[k + 2] / d.scales[k + 2]) * anchor[k + 2] * 0.5f;
      corners[k] = centre - half, corners[k + 2] = centre + half;
    }
  }
}

void detect(const Layer& layer, const Detector& d, int image, float* scratch) {
  const size_t boxes = d.boxes, rows = layer.output().shape[1], labels = d.labels;
  float *const corners = scratch, *const scores = corners + kSides * boxes, *const line = scores + labels * boxes;
  float* const kept_scores = line + boxes;
  int32_t* const kept = reinterpret_cast<int32_t*>(kept_scores + rows);
  Detection* const found = reinterpret_cast<Detection*>(kept + rows);
  const auto suppress = [&] {
    return Suppress<Detector>{d}.keep(corners, line, d.overlap_threshold, reinterpret_cast<Candidate*>(found + rows),
                                      kept_scores, kept);
  };
  const auto write = [&](const Best& best, size_t first) {
    for (size_t k = 0, row = image * rows + first; k < size_t(best.size); ++k, ++row) {
      memcpy(layer.output(0).data<float>() + row * kSides, corners + found[k].box * kSides, kSides * sizeof(float));
      layer.output(1).data<float>()[row] = float(found[k].label), layer.output(2).data<float>()[row] = found[k].score;
    }
  };
  decode(layer, d, image, corners);
  const Numbers given(layer.input(1));
  for (int box = 0, width = layer.input(1).shape[2]; box < d.boxes; ++box) {
    given.load((image * d.boxes + box + 1) * width - d.labels, d.labels, scores + box * labels);
  }

  int count;
  if (d.is_per_class) {
    Best best = {found, d.detections};
    for (int label = 0; label < d.labels; ++label) {
      for (size_t box = 0; box < boxes; ++box) line[box] = scores[box * labels + label];
      for (int k = 0, n = suppress(); k < n; ++k) best.offer({kept_scores[k], kept[k], label});
    }
    write(best, 0), count = best.size;
  } else {  // Boxes compete with their best score. Each that is kept has a row for each of its best classes.
    for (size_t box = 0; box < boxes; ++box) {
      line[box] = scores[box * labels];
      for (size_t label = 1; label < labels; ++label) line[box] = larger(line[box], scores[box * labels + label]);
    }
    count = suppress();
    for (int k = 0; k < count; ++k) {
      Best best = {found, d.labels_per_box};
      for (int label = 0; label < d.labels; ++label) best.offer({scores[kept[k] * labels + label], kept[k], label});
      write(best, k * d.labels_per_box);
    }
  }
  layer.output(3).data<float>()[image] = float(count);
}

bool run_detector(const Layer& layer, void* scratch, Error&) {
  for (const Tensor* y : layer.outputs) fill_with_zeros(*y);
  for (int image = 0; image < layer.output().shape[0]; ++image) {
    detect(layer, *static_cast<Detector*>(layer.context), image, static_cast<float*>(scratch));
  }
  return true;
}

}  // namespace

const Operator kDetectionPostProcess = {Op::CUSTOM, 3, 3, 4, infer_detector, run_detector};

}  // namespace nnc::rt
