// The vector layer's integers. An instruction set's header provides:
//
//   Ints, Shorts              vectors of kLanes int32_t, and of twice as many int16_t
//   to_floats
//   round_and_add             the nearest integer, ties to even, plus an offset; beyond 2^22 only some large number
//                             of the right sign
//   load_first, store_first   for int32_t as for floats
//   load_ints, load_shorts    widen the first `count` int8_t or uint8_t; with slides_depthwise, load_ints also
//                             takes int16_t
//   store_bytes               narrow four vectors with saturation, and store the first `count`
//   look_up                   the entry of a table of 256 for the low byte of each lane
//   store_entries             only with NNC_LOOKS_UP_BYTES: narrow four vectors, and store their bytes' entries
//   shuffle_chunk             only with NNC_SHUFFLES_BYTES: to[i] = from[order[i]], for 16 bytes of each
//   PairProduct               a Product of kernels/gemm.h, on 16-bit factors
//   ChannelProduct<Pairs>     sums Shorts times Shorts into two Ints, in an order of its own
#pragma once

#include "simd/vector.h"

namespace nnc {
namespace {

template <class Byte>
NNC_INLINE Ints load(const Byte* from, int count = kLanes) {
  return load_ints(from, count);
}
NNC_INLINE Ints load(const int32_t* from, int count = kLanes) {
  return count >= kLanes ? read_as<Ints>(from) : load_first(from, count);
}

template <class Byte>
NNC_INLINE void store(Byte* to, Ints x, int count = kLanes) {
  store_bytes(to, {x, x, x, x}, least(count, kLanes));
}
NNC_INLINE void store(int32_t* to, Ints x, int count = kLanes) {
  count >= kLanes ? write_as(to, x) : store_first(to, x, count);
}

NNC_INLINE Ints mul_add(Ints a, Ints b, Ints c) { return Ints(Bits(a) * Bits(b) + Bits(c)); }

// The register that holds elements of this type.
template <class Element>
using LanesOf = decltype(load(static_cast<const Element*>(nullptr)));

template <class Element>
NNC_INLINE LanesOf<Element> splat_as(Element x) {
  if constexpr (kIsFloat<Element>) {
    return splat(x);
  } else {
    return Ints{} + x;
  }
}

// Stores the first `count` elements of some vectors. Bytes are narrowed four vectors at a time, which is cheaper.
template <class Element, class Vector, int Vectors>
NNC_INLINE void store_all(Element* to, const Vector (&x)[Vectors], int count) {
  constexpr int kTogether = sizeof(Element) == 1 ? 4 : 1, kLanes = kLanesOf<Element>;
  NNC_UNROLL for (int v = 0; v < Vectors; v += kTogether) {
    if (v * kLanes >= count) continue;
    if constexpr (kTogether == 1) {
      store(to + v * kLanes, x[v], count - v * kLanes);
    } else {
      // What is never stored repeats what is, which saves narrowing it.
      const auto at = [&](int i) NNC_INLINE_LAMBDA { return x[v + i % least(Vectors - v, 4)]; };
      const Vector four[] = {at(0), at(1), at(2), at(3)};
      store_bytes(to + v * kLanes, four, least(count, Vectors * kLanes) - v * kLanes);
    }
  }
}

// The greater of each two bytes. A set of one lane that can do that at once overloads it, and defines NNC_PACKS_BYTES.
template <class Byte, class Vector>
NNC_INLINE Vector max_bytes(Vector a, Vector b) {
  typedef Byte Bytes __attribute__((vector_size(sizeof(Vector))));
  const Bytes x = bit_cast<Bytes>(a), y = bit_cast<Bytes>(b);
  return bit_cast<Vector>(x > y ? x : y);
}
#ifdef NNC_PACKS_BYTES
constexpr bool kPacksBytes = true;
#else
constexpr bool kPacksBytes = kLanes > 1;
#endif

// The elementwise operators on integers, which have their meaning in nnc/ops. An 8-bit result that has not been
// through `saturate` may lie outside its type's range; a store saturates it too.
namespace integers {

NNC_INLINE Ints add(Ints a, Ints b) { return Ints(Bits(a) + Bits(b)); }
NNC_INLINE Ints sub(Ints a, Ints b) { return Ints(Bits(a) - Bits(b)); }
NNC_INLINE Ints mul(Ints a, Ints b) { return Ints(Bits(a) * Bits(b)); }
NNC_INLINE Ints max(Ints a, Ints b) { return a > b ? a : b; }
NNC_INLINE Ints min(Ints a, Ints b) { return a < b ? a : b; }

template <class Byte>
NNC_INLINE Ints saturate(Ints x) {
  return min(max(x, Ints{} + kLowest<Byte>), Ints{} + (kLowest<Byte> + 255));
}

NNC_INLINE Ints requantize(Ints x, Floats multiplier, Ints zero_point) {
  return round_and_add(to_floats(x) * multiplier, zero_point);
}
NNC_INLINE Ints quantize(Floats x, Floats scale, Ints zero_point) {
  const Floats steps = x / scale;
  return round_and_add(where(steps == steps, steps, splat(0)), zero_point);
}
NNC_INLINE Floats dequantize(Ints x, Floats scale, Ints zero_point) { return to_floats(sub(x, zero_point)) * scale; }

// A lookup that has not happened yet. The table holds each result's distance from the lowest Byte.
template <class Index, class Byte>
struct Entries {
  const uint8_t* table;
  Ints index;

  NNC_INLINE operator Ints() const { return look_up(table, saturate<Index>(index)) + kLowest<Byte>; }
};

#ifdef NNC_LOOKS_UP_BYTES
// Where it is a formula's last step, it waits for the store, which has four vectors in one register.
template <class Index, class Byte>
NNC_INLINE Entries<Index, Byte> lookup(const uint8_t* table, Ints x) {
  return {table, x};
}
template <class Index, class Byte>
NNC_INLINE void store_bytes(Byte* to, const Entries<Index, Byte> (&x)[4], int count) {
  store_entries<Index>(to, x[0].table, {x[0].index, x[1].index, x[2].index, x[3].index}, count);
}
#else
template <class Index, class Byte>
NNC_INLINE Ints lookup(const uint8_t* table, Ints x) {
  return Entries<Index, Byte>{table, x};
}
#endif

}  // namespace integers
}  // namespace
}  // namespace nnc
