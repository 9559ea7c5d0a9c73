// NNAPI's operators that decode boxes and suppress those that overlap. Their operands are NNAPI's, without the layout.
#include <math.h>

#include "operators/box.h"
#include "operators/families.h"

namespace nnc::rt {
namespace {

struct Candidate {
  Box box;
  float score;
  int index;  // Of its score, which also breaks ties.
  int image;
};
using Candidates = Span<Candidate>;

// A negative limit is none.
size_t limited(size_t count, int limit) { return limit < 0 ? count : smaller(count, size_t(limit)); }

float overlap(const Box& a, const Box& b) {
  const float width = larger(smaller(a.right, b.right) - larger(a.left, b.left), 0.f);
  const float height = larger(smaller(a.bottom, b.bottom) - larger(a.top, b.top), 0.f);
  return width * height / (a.width() * a.height() + b.width() * b.height() - width * height);
}

// Moves the best of those from `position` on to there.
void promote_best(Candidates all, size_t position) {
  Candidate* best = &all[position];
  for (Candidate* other = best + 1; other < all.end(); ++other) {
    if (other->score > best->score || (other->score == best->score && other->index < best->index)) best = other;
  }
  const Candidate displaced = all[position];
  all[position] = *best, *best = displaced;
}

Candidates best_of(Candidates all, int limit) {
  const size_t count = limited(all.size, limit);
  for (size_t k = 0; k < count; ++k) promote_best(all, k);
  return {all.data, count};
}

// What a chosen box does to one that it overlaps.
struct Suppression {
  enum Kernel { kOutright = -1, kHard, kLinear, kGaussian };

  float threshold;
  int kernel = kOutright;
  float sigma = 0, lowest_score = 0;

  bool spares(Candidate& other, float shared) const {
    if (kernel == kOutright) return !(shared >= threshold);
    if (kernel == kGaussian) other.score *= expf(-shared * shared / sigma);
    if (kernel != kGaussian && !(shared < threshold)) other.score *= kernel == kLinear ? 1 - shared : 0;
    return !(other.score < lowest_score);
  }
};

// The survivors end up in front, the best first.
Candidates suppress(Candidates all, const Suppression& rule, int limit) {
  size_t chosen = 0;
  for (; chosen < limited(all.size, limit); ++chosen) {
    promote_best(all, chosen);
    size_t kept = chosen + 1;
    for (size_t k = kept; k < all.size; ++k) {
      if (rule.spares(all[k], overlap(all[chosen].box, all[k].box))) all[kept++] = all[k];
    }
    all.size = kept;
  }
  return {all.data, chosen};
}

// Some rows of a table with a score for each class. Class 0 is the background.
struct Scores {
  const float* table;
  int begin, end, classes;
  float threshold;
};

// `room` has a place for each of the scores.
template <class BoxOf>
Candidates suppress_by_class(const Scores& scores, BoxOf box_of, const Suppression& rule, int limit, Candidate* room) {
  size_t count = 0;
  for (int label = 1; label < scores.classes; ++label) {
    Candidates found = {room + count, 0};
    for (int row = scores.begin; row < scores.end; ++row) {
      const int index = row * scores.classes + label;
      if (scores.table[index] > scores.threshold) found[found.size++] = {box_of(index), scores.table[index], index, 0};
    }
    count += suppress(found, rule, limit).size;
  }
  return {room, count};
}

// `deltas` move the centre by fractions of the box, and scale it by logarithms. `size` is the image's height and width.
Box transform(const Box& box, const float* deltas, const float* size) {
  const float x = (box.left + box.right) / 2 + deltas[0] * box.width(), width = expf(deltas[2]) * box.width();
  const float y = (box.top + box.bottom) / 2 + deltas[1] * box.height(), height = expf(deltas[3]) * box.height();
  const auto inside = [](float position, float extent) { return smaller(larger(position, 0.f), extent); };
  return {inside(x - width / 2, size[1]), inside(y - height / 2, size[0]), inside(x + width / 2, size[1]),
          inside(y + height / 2, size[0])};
}

// (boxes, deltas, owners, image sizes)
bool infer_transform(Layer& layer, Heap&, Error& error) {
  const int count = layer.input().shape[0];
  const Shape shape = {2, {count, larger(layer.input(1).shape.last() / 4, 1) * 4}};
  return require_floats(&layer.input(0), {2, {count, 4}}, "the boxes", error) &&
         require_floats(&layer.input(1), shape, "the deltas", error) && require_owners(layer.input(2), count, error) &&
         require_floats(&layer.input(3), {2, {layer.input(3).shape[0], 2}}, "the image sizes", error) &&
         set_output(layer, 0, Type::kFloat32, shape, error);
}

bool run_transform(const Layer& layer, void*, Error& error) {
  const int classes = layer.output().shape[1] / 4;
  for (int k = 0; k < layer.output().elements() / 4; ++k) {
    const Box box = Box::at(layer.input(), k / classes);
    int image;
    if (!box.check(error) || !read_owner(layer.input(2), k / classes, layer.input(3).shape[0], image, error))
      return false;
    transform(box, layer.input(1).data<float>() + 4 * k, layer.input(3).data<float>() + 2 * image)
        .store(layer.output(), k);
  }
  return true;
}

// The next two have as many results as the data makes, so `infer` finds them and leaves them in the layer's context.
bool require_constants(const Layer& layer, Error& error) {
  for (const Tensor* input : layer.inputs) {
    if (!require_constant(*input, "an input that decides how many boxes there are", error)) return false;
  }
  return true;
}

// The outputs are the scores, the boxes, perhaps the classes, and the images.
bool keep_found(Layer& layer, Candidates found, Heap& heap, Error& error) {
  layer.context = heap.make<Candidates>(error, found), layer.is_known = true;
  const int32_t count = int32_t(found.size);
  return layer.context && set_output(layer, 0, Type::kFloat32, {1, {count}}, error) &&
         set_output(layer, 1, Type::kFloat32, {2, {count, 4}}, error) &&
         set_output(layer, 2, Type::kInt32, {1, {count}}, error) &&
         set_output(layer, layer.outputs.size - 1, Type::kInt32, {1, {count}}, error);
}

bool write_found(const Layer& layer, void*, Error&) {
  int k = 0;
  for (const Candidate& each : *static_cast<Candidates*>(layer.context)) {
    layer.output(0).data<float>()[k] = each.score;
    each.box.store(layer.output(1), k);
    if (layer.op() == Op::BOX_WITH_NMS_LIMIT) layer.output(2).data<int32_t>()[k] = each.index % layer.input().shape[1];
    layer.output(layer.outputs.size - 1).data<int32_t>()[k++] = each.image;
  }
  return true;
}

// (scores, boxes, owners, score threshold, limit, kernel, overlap threshold, sigma, lowest score)
bool infer_limit(Layer& layer, Heap& heap, Error& error) {
  const Tensor &table = layer.input(0), &boxes = layer.input(1);
  if (!require_floats(table, 2, "the scores", error) || !require_constants(layer, error)) return false;
  const int count = table.shape[0], classes = table.shape[1];
  Shape shape;
  if (!Extents().add(count).add(4 * int64_t(classes)).assign(shape, error) ||
      !require_floats(&boxes, shape, "the boxes", error) || !require_owners(layer.input(2), count, error) ||
      !require_parameters(layer, 3, "fiifff", error)) {
    return false;
  }
  const Suppression rule = {real_at(layer, 6), integer_at(layer, 5), real_at(layer, 7), real_at(layer, 8)};
  if (rule.kernel < rule.kHard || rule.kernel > rule.kGaussian)
    return error.invalid("there is no kernel %d", rule.kernel);
  Heap temporary;
  const Candidates room = temporary.array<Candidate>(size_t(table.elements()), error);
  if (!room.data) return false;
  List<Candidate> found;
  const int32_t* const owners = layer.input(2).data<int32_t>();
  const int limit = integer_at(layer, 4);
  for (Scores scores = {table.data<float>(), 0, 0, classes, real_at(layer, 3)}; scores.end < count;) {
    for (scores.begin = scores.end; scores.end < count && owners[scores.end] == owners[scores.begin];) ++scores.end;
    const auto box_of = [&](int index) { return Box::at(boxes, index); };
    const Candidates best = best_of(suppress_by_class(scores, box_of, rule, limit, room.data), limit);
    for (int label = 1; label < classes; ++label) {
      for (Candidate& each : best) {
        each.image = owners[scores.begin];
        if (each.index % classes == label && !(each.box.check(error) && found.add(each, heap, error))) return false;
      }
    }
  }
  return keep_found(layer, found, heap, error);
}

enum ProposalInput { kDeltas = 1, kAnchors, kSizes, kStrideY, kStrideX, kMostBefore, kMostAfter, kOverlap, kLeastSide };

// `room` has a place for each anchor at each pixel.
Candidates propose(const Layer& layer, int image, Candidates room) {
  const int width = layer.input().shape[2], anchors = layer.input().shape[3];
  const float* const size = layer.input(kSizes).data<float>() + 2 * image;
  for (int k = 0; k < int(room.size); ++k) {
    const int index = image * int(room.size) + k, row = k / anchors / width, column = k / anchors % width;
    const float x = float(column) * real_at(layer, kStrideX), y = float(row) * real_at(layer, kStrideY);
    const Box anchor = Box::at(layer.input(kAnchors), k % anchors);
    const Box placed = {anchor.left + x, anchor.top + y, anchor.right + x, anchor.bottom + y};
    const float* const deltas = layer.input(kDeltas).data<float>() + 4 * index;
    room[size_t(k)] = {transform(placed, deltas, size), layer.input().data<float>()[index], index, image};
  }
  if (integer_at(layer, kMostBefore) > 0) room = best_of(room, integer_at(layer, kMostBefore));
  Candidates large = {room.data, 0};
  const float least = real_at(layer, kLeastSide);
  for (const Candidate& each : room) {
    const Box& box = each.box;
    const bool is_centred_inside = box.left + box.width() / 2 < size[1] && box.top + box.height() / 2 < size[0];
    if (box.width() > least && box.height() > least && is_centred_inside) large[large.size++] = each;
  }
  const int most = integer_at(layer, kMostAfter);
  return suppress(large, {real_at(layer, kOverlap)}, most > 0 ? most : -1);
}

bool infer_proposals(Layer& layer, Heap& heap, Error& error) {
  const Shape& scores = layer.input().shape;
  Shape deltas;
  if (!require_floats(layer.input(), 4, "the scores", error) || !require_constants(layer, error) ||
      !Extents().add(scores, 0, 3).add(4 * int64_t(scores[3])).assign(deltas, error) ||
      !require_floats(&layer.input(kDeltas), deltas, "the deltas", error) ||
      !require_floats(&layer.input(kAnchors), {2, {scores[3], 4}}, "the anchors", error) ||
      !require_floats(&layer.input(kSizes), {2, {scores[0], 2}}, "the image sizes", error) ||
      !require_parameters(layer, kStrideY, "ffiiff", error)) {
    return false;
  }
  for (int k = 0; k < scores[3]; ++k) {
    if (!Box::at(layer.input(kAnchors), k).check(error)) return false;
  }
  Heap temporary;
  const Candidates room = temporary.array<Candidate>(scores[0] ? size_t(scores.product(1, 4)) : 0, error);
  if (!room.data) return false;
  List<Candidate> found;
  for (int image = 0; image < scores[0]; ++image) {
    for (const Candidate& each : propose(layer, image, room)) {
      if (!found.add(each, heap, error)) return false;
    }
  }
  return keep_found(layer, found, heap, error);
}

// After the scores, the deltas and the anchors come the four scales of the deltas, and then these.
enum DetectionInput {
  kScales = 3,
  kIsByClass = 7,
  kMost,
  kClassesEach,
  kMostEachClass,
  kLeastScore,
  kMostOverlap,
  kLabelsBackground
};

bool infer_detections(Layer& layer, Heap&, Error& error) {
  const Shape& scores = layer.input().shape;
  const Shape deltas = {3, {scores[0], scores[1], larger(layer.input(kDeltas).shape.last(), 4)}};
  if (!require_floats(layer.input(), 3, "the scores", error) ||
      !require_floats(&layer.input(kDeltas), deltas, "the deltas", error) ||
      !require_floats(&layer.input(kAnchors), {2, {scores[1], 4}}, "the anchors", error) ||
      !require_parameters(layer, kScales, "ffffbiiiffb", error)) {
    return false;
  }
  const bool is_by_class = flag_at(layer, kIsByClass);
  bool is_positive = integer_at(layer, kMost) > 0 && integer_at(layer, is_by_class ? kMostEachClass : kClassesEach) > 0;
  for (size_t k = kScales; k < kIsByClass; ++k) is_positive &= real_at(layer, k) > 0;
  if (!is_positive || scores[2] < 2)
    return error.invalid("it needs positive scales and limits, and two classes or more");
  const int64_t places = int64_t(integer_at(layer, kMost)) * (is_by_class ? 1 : integer_at(layer, kClassesEach));
  Shape shape;
  layer.scratch_bytes = sizeof(Candidate) * (uint64_t(scores[1]) + 1) * uint64_t(scores[2]);
  return Extents().add(scores[0]).add(places).assign(shape, error) &&
         set_output(layer, 0, Type::kFloat32, shape, error) &&
         set_output(layer, 1, Type::kFloat32, {3, {shape[0], shape[1], 4}}, error) &&
         set_output(layer, 2, Type::kInt32, shape, error) && set_output(layer, 3, Type::kInt32, {1, {shape[0]}}, error);
}

// An anchor is a centre and a size. Here y comes first, in the result too.
Box decode(const Layer& layer, int row) {
  const Tensor& all_deltas = layer.input(kDeltas);
  const float* const anchor = layer.input(kAnchors).data<float>() + 4 * (row % all_deltas.shape[1]);
  const float* const deltas = all_deltas.data<float>() + row * all_deltas.shape[2];
  float centre[2], half[2];
  for (size_t axis = 0; axis < 2; ++axis) {
    centre[axis] = anchor[axis] + anchor[2 + axis] * deltas[axis] / real_at(layer, kScales + axis);
    half[axis] = anchor[2 + axis] * expf(deltas[2 + axis] / real_at(layer, kScales + 2 + axis)) / 2;
  }
  return {centre[0] - half[0], centre[1] - half[1], centre[0] + half[0], centre[1] + half[1]};
}

// The best classes of one row of the scores.
Candidates rank_classes(const Scores& scores, int row, const Box& box, int limit, Candidate* room) {
  for (int label = 1; label < scores.classes; ++label) {
    const int index = row * scores.classes + label;
    room[label - 1] = {box, scores.table[index], index, 0};
  }
  return best_of({room, size_t(scores.classes - 1)}, limit);
}

void detect(const Layer& layer, int image, Candidate* room) {
  const int anchors = layer.input().shape[1], classes = layer.input().shape[2], places = layer.output().shape[1];
  const Scores scores = {layer.input().data<float>(), image * anchors, (image + 1) * anchors, classes,
                         real_at(layer, kLeastScore)};
  const Suppression rule = {real_at(layer, kMostOverlap)};
  int count = 0;
  const auto write = [&](const Box& box, float score, int label) {
    const int k = image * places + count++;
    layer.output(0).data<float>()[k] = score, box.store(layer.output(1), k), layer.output(2).data<int32_t>()[k] = label;
  };
  const auto report = [&](Candidates found) {
    for (const Candidate& each : found)
      write(each.box, each.score, each.index % classes - !flag_at(layer, kLabelsBackground));
  };
  if (flag_at(layer, kIsByClass)) {
    const auto box_of = [&](int index) { return decode(layer, index / classes); };
    report(best_of(suppress_by_class(scores, box_of, rule, integer_at(layer, kMostEachClass), room),
                   integer_at(layer, kMost)));
  } else {
    Candidates found = {room + classes, 0};
    for (int row = scores.begin; row < scores.end; ++row) {
      const Candidate best = rank_classes(scores, row, decode(layer, row), 1, room)[0];
      if (best.score > scores.threshold) found[found.size++] = best;
    }
    for (const Candidate& each : suppress(found, rule, integer_at(layer, kMost))) {
      report(rank_classes(scores, each.index / classes, each.box, integer_at(layer, kClassesEach), room));
    }
  }
  layer.output(3).data<int32_t>()[image] = count;
  while (count < places) write({}, 0, 0);
}

bool run_detections(const Layer& layer, void* scratch, Error&) {
  for (int image = 0; image < layer.input().shape[0]; ++image) detect(layer, image, static_cast<Candidate*>(scratch));
  return true;
}

constexpr Operator kOperators[] = {
    {Op::AXIS_ALIGNED_BBOX_TRANSFORM, 4, 4, 1, infer_transform, run_transform},
    {Op::BOX_WITH_NMS_LIMIT, 9, 9, 4, infer_limit, write_found},
    {Op::GENERATE_PROPOSALS, 10, 10, 3, infer_proposals, write_found},
    {Op::DETECTION_POSTPROCESSING, 14, 14, 4, infer_detections, run_detections},
};

}  // namespace

const Family kDetection = kOperators;

}  // namespace nnc::rt
