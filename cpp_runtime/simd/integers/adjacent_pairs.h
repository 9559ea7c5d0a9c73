// Products of 16-bit integers, where the processor multiplies adjacent pairs and adds each pair into one lane.
#pragma once

namespace nnc {
namespace {

struct PairProduct {
  using Factor = int16_t;
  using Weight = int16_t;
  using Sum = int32_t;

  static NNC_INLINE Shorts spread(const Factor* pair) { return bit_cast<Shorts>(Ints{} + read_as<int32_t>(pair)); }
  static NNC_INLINE Shorts load(const Weight* weights) { return read_as<Shorts>(weights); }
  static NNC_INLINE Ints add(Ints sums, Shorts x, Shorts weights) { return add_pair_products(sums, x, weights); }
};

// For weights that are used too seldom to be worth widening beforehand. They have no zero point.
template <class Pairs>
struct Widening : Pairs {
  using Weight = int8_t;

  static NNC_INLINE Shorts load(const Weight* weights) { return load_shorts(weights, 2 * kLanes); }
};

// With every other weight zeroed, one vector sums the even channels and the other the odd ones.
template <class Pairs>
struct ChannelProduct {
  static NNC_INLINE void add(Ints (&sums)[2], Shorts x, Shorts weights) {
    const Bits both = bit_cast<Bits>(weights);
    sums[0] = Pairs::add(sums[0], x, bit_cast<Shorts>(both & 0x0000ffffu));
    sums[1] = Pairs::add(sums[1], x, bit_cast<Shorts>(both & 0xffff0000u));
  }
  static NNC_INLINE void put_in_order(Ints (&sums)[2]) {
    if constexpr (kLanes > 1) {
      const Floats even = bit_cast<Floats>(sums[0]), odd = bit_cast<Floats>(sums[1]);
      sums[0] = bit_cast<Ints>(zip_low(even, odd)), sums[1] = bit_cast<Ints>(zip_high(even, odd));
    }
  }
};

}  // namespace
}  // namespace nnc
