// Convolutions on a few tiles. Each height of each tile is a copy of the loops, so the choice is kept small.
#pragma once

#include "cpu/kernels/instances.h"
#include "kernels/conv.h"

namespace nnc {
namespace {

// `Rows` are the most that a tile of one vector can have, of two, and so on.
template <class Geometry, class Formula, class Arithmetic, int... Rows>
struct Convs {
  static constexpr int kWidest = sizeof...(Rows), kRows[kWidest] = {Rows...};

  template <int Most, int Fewest, int Vectors>
  static constexpr rt::TiledKernel kTile = {Most, Fewest, Vectors,
                                            kErased<Conv<Geometry, Tile<Most, Vectors, Fewest>, Formula, Arithmetic>>};
  // With three heights, it fits all but the narrowest images.
  template <int Vectors, int Most = kRows[Vectors - 1]>
  static constexpr rt::TiledKernel kTall = kTile<Most, greatest(Most - 2, 1), Vectors>;
  static constexpr rt::TiledKernel kFlat = kTile<1, 1, kWidest>;
};

template <class Geometry>
struct FloatConvs {
  using All = Convs<Geometry, AddAndClamp, FloatArithmetic, NNC_FLOAT_TILES>;
  static constexpr rt::TiledKernel kChosen[] = {All::kFlat, All::template kTall<1>, All::template kTall<2>,
                                                All::template kTall<least(3, All::kWidest)>,
                                                All::template kTall<All::kWidest>};
};

// Such layers are few, so one tile with every height serves them.
struct DeepFloatConvs {
  using All = Convs<With<AddAndClamp>, AddAndClamp, DeepFloatArithmetic, NNC_FLOAT_TILES>;
  static constexpr int kVectors = least(3, All::kWidest);
  static constexpr rt::TiledKernel kChosen[] = {All::kFlat, All::kTile<All::kRows[kVectors - 1], 1, kVectors>};
};

struct Staged : With<RequantizeAndClamp> {
  static constexpr bool staged = true, prefetch_weights = false, prefetch_tile = false;
  using With::With;
};

template <class Product, class Byte, int... Rows>
struct IntegerConvs {
  using All = Convs<Staged, Requantizing<Byte>, IntegerArithmetic<Product, Byte, int8_t>, Rows...>;
  static constexpr rt::TiledKernel kChosen[] = {All::kFlat, All::template kTall<least(2, All::kWidest)>,
                                                All::template kTall<All::kWidest>};
};

}  // namespace
}  // namespace nnc
