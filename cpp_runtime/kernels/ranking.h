// Picking a few of many. nnc/ops/ranking.py has the operators' meaning. A work item is one line of values.
#pragma once

#include "kernels/args.h"
#include "simd/scalar_math.h"

namespace nnc {
namespace {

// A binary heap in the caller's memory. No entry is `above` its parent.
template <class Entry, class Above>
struct Heap {
  Entry* entries;
  int size;
  Above above;

  Heap(Entry* unordered, int count, Above order) : entries(unordered), size(count), above(order) {
    for (int parent = size / 2 - 1; parent >= 0; --parent) sink(parent, entries[parent]);
  }

  Entry top() const { return entries[0]; }
  void replace_top(Entry entry) { sink(0, entry); }
  void pop() { replace_top(entries[--size]); }

  void sink(int place, Entry entry) {
    while (place < size / 2) {
      int child = 2 * place + 1;
      if (child + 1 < size && above(entries[child + 1], entries[child])) ++child;
      if (!above(entries[child], entry)) break;
      entries[place] = entries[child];
      place = child;
    }
    entries[place] = entry;
  }
};

// The best k so far are a heap with their worst on top, so most elements cost one comparison.
// Geometry: outer, extent, inner; k; `largest`, or else smallest.
template <class Geometry, class T>
struct TopK {
  Geometry g;

  struct Entry {
    T value;
    int32_t index;
  };

  constexpr int items() const { return g.outer * g.inner; }
  constexpr size_t scratch_bytes() const { return sizeof(Entry) * g.k; }

  static NNC_INLINE bool larger(T a, T b) { return !(a <= b) && b == b; }
  NNC_INLINE bool beats(T a, T b) const { return g.largest ? larger(a, b) : larger(b, a); }

  void run(const Args& args, int begin, int end) const {
    Entry* const entries = static_cast<Entry*>(args.scratch);
    const auto worse = [this](Entry a, Entry b) {
      return a.index > b.index ? !beats(a.value, b.value) : beats(b.value, a.value);
    };
    for (int item = begin; item < end; ++item) {
      const ptrdiff_t outer = item / g.inner, inner = item % g.inner;
      const T* const line = args.input<T>() + outer * g.extent * g.inner + inner;
      for (int i = 0; i < g.k; ++i) entries[i] = {line[i * g.inner], i};
      Heap best(entries, g.k, worse);
      for (int i = g.k; i < g.extent; ++i) {
        if (beats(line[i * g.inner], best.top().value)) best.replace_top({line[i * g.inner], i});
      }
      for (; best.size > 0; best.pop()) {
        const ptrdiff_t place = (outer * g.k + best.size - 1) * g.inner + inner;
        args.output<T>(0)[place] = best.top().value;
        args.output<int32_t>(1)[place] = best.top().index;
      }
    }
  }
};

// A candidate meets the kept boxes only when it reaches the top of the heap, which most never do.
// Geometry: images, classes, boxes; count, score_threshold, overlap_threshold, decay; `reads_overlap` if input 2 is
// that threshold.
template <class Geometry>
struct Suppress {
  Geometry g;

  struct Candidate {
    float score;
    int32_t index;
    int32_t met;  // How many of the kept boxes its score accounts for.
  };

  constexpr int items() const { return g.images * g.classes; }
  constexpr size_t scratch_bytes() const { return sizeof(Candidate) * g.boxes; }

  void run(const Args& args, int begin, int end) const {
    const float most_overlap = g.reads_overlap ? *args.input(2) : g.overlap_threshold;
    for (ptrdiff_t item = begin; item < end; ++item) {
      float* const kept_scores = args.output(0) + item * g.count;
      int32_t* const kept = args.output<int32_t>(1) + item * g.count;
      const int found = keep(args.input(0) + item / g.classes * g.boxes * 4, args.input(1) + item * g.boxes,
                             most_overlap, static_cast<Candidate*>(args.scratch), kept_scores, kept);
      for (int i = found; i < g.count; ++i) kept_scores[i] = -__builtin_inff(), kept[i] = -1;
    }
  }

  int keep(const float* boxes, const float* scores, float most_overlap, Candidate* room, float* kept_scores,
           int32_t* kept) const {
    int waiting = 0, found = 0;
    for (int i = 0; i < g.boxes; ++i) {
      if (scores[i] > g.score_threshold) room[waiting++] = {scores[i], i, 0};
    }
    Heap candidates(room, waiting, [](Candidate a, Candidate b) {
      return a.score > b.score || (a.score == b.score && a.index < b.index);
    });
    while (found < g.count && candidates.size > 0) {
      Candidate next = candidates.top();
      bool stays = true;
      for (; stays && next.met < found; ++next.met) {
        const float shared = overlap(boxes + 4 * kept[next.met], boxes + 4 * next.index);
        if (g.decay != 0 && shared > 0) next.score *= scalar::exp(-g.decay * shared * shared);
        stays = shared <= most_overlap && next.score > g.score_threshold;
      }
      if (stays && next.score != candidates.top().score) {
        candidates.replace_top(next);
        continue;
      }
      if (stays) kept_scores[found] = next.score, kept[found++] = next.index;
      candidates.pop();
    }
    return found;
  }

  static NNC_INLINE float overlap(const float* a, const float* b) {
    const float height = scalar::min(a[2], b[2]) - scalar::max(a[0], b[0]);
    const float width = scalar::min(a[3], b[3]) - scalar::max(a[1], b[1]);
    if (!(height > 0 && width > 0)) return 0;
    const float shared = height * width;
    const float ratio = shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
    return ratio > 0 ? ratio : 0;
  }
};

// Without a branch, which a mask of data would mispredict. Geometry: length.
template <class Geometry>
struct Compact {
  Geometry g;

  constexpr int items() const { return 1; }

  void run(const Args& args, int, int) const {
    const bool* const mask = args.input<bool>();
    int32_t *const places = args.output<int32_t>(0), *const totals = args.output<int32_t>(1);
    int found = 0;
    for (int i = 0; i < g.length; ++i) {
      places[found] = i;
      totals[i] = found += mask[i];
    }
    for (int i = found; i < g.length; ++i) places[i] = 0;
    *args.output<int32_t>(2) = found;
  }
};

}  // namespace
}  // namespace nnc
