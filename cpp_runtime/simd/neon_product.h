// The inner loop on aarch64, an instruction at a time. Left to itself, a compiler hoists the loads until it runs out
// of registers, and g++ copies every register that a load of several has filled.
#pragma once

namespace nnc {
namespace {

// A tile needs Rows * (Vectors + 2) + 4 registers.
template <int Rows, int Vectors>
struct OwnProduct<Rows, Vectors, FloatProduct> {
  static constexpr int kDepth = Rows <= 8 ? 8 : 0;

  template <class Prefetch>
  static NNC_INLINE void add(Floats (&sums)[Rows][Vectors], const float* a, ptrdiff_t step, const float* weights,
                             int depth, Prefetch prefetch) {
    NNC_ROLLED for (const float* const end = a + depth; a != end;) {
      prefetch();
      Floats factors[Rows][2];
      NNC_UNROLL for (int row = 0; row < Rows; ++row) {
        load_two(factors[row], a, row < Rows - 1 ? step : kDepth - (Rows - 1) * step, row);
      }
      NNC_UNROLL for (int first = 0; first < kDepth * Vectors; first += 4) {
        Floats w[4];
        load_four(w, weights);
        NNC_UNROLL for (int i = 0; i < 4; ++i) {
          const int k = (first + i) / Vectors, v = (first + i) % Vectors;
          NNC_UNROLL for (int row = 0; row < Rows; ++row) add_by_lane(sums[row][v], w[i], factors[row][k / 4], k % 4);
        }
      }
    }
  }

 private:
  // A load of several registers fills consecutive ones, so these two functions name them.
  static NNC_INLINE void load_two(Floats (&to)[2], const float*& from, ptrdiff_t advance, int row) {
#define NNC_LOAD_ROW(index, first, second)                       \
  if (row == index) {                                            \
    register Floats a asm(#first), b asm(#second);               \
    asm volatile("ld1 {" #first ".4s, " #second ".4s}, [%2], %3" \
                 : "=w"(a), "=w"(b), "+r"(from)                  \
                 : "r"(4 * advance)                              \
                 : "memory");                                    \
    to[0] = a, to[1] = b;                                        \
  }
    // clang-format off
    NNC_LOAD_ROW(0, v4, v5) NNC_LOAD_ROW(1, v6, v7) NNC_LOAD_ROW(2, v16, v17) NNC_LOAD_ROW(3, v18, v19)
    NNC_LOAD_ROW(4, v20, v21) NNC_LOAD_ROW(5, v22, v23) NNC_LOAD_ROW(6, v24, v25) NNC_LOAD_ROW(7, v26, v27)
    // clang-format on
#undef NNC_LOAD_ROW
  }

  static NNC_INLINE void load_four(Floats (&to)[4], const float*& from) {
    register Floats a asm("v0"), b asm("v1"), c asm("v2"), d asm("v3");
    asm volatile("ld1 {v0.4s-v3.4s}, [%4], #64" : "=w"(a), "=w"(b), "=w"(c), "=w"(d), "+r"(from) : : "memory");
    to[0] = a, to[1] = b, to[2] = c, to[3] = d;
  }

  static NNC_INLINE void add_by_lane(Floats& sum, Floats x, Floats factors, int lane) {
    if (lane == 0) asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(x), "w"(factors));
    if (lane == 1) asm volatile("fmla %0.4s, %1.4s, %2.s[1]" : "+w"(sum) : "w"(x), "w"(factors));
    if (lane == 2) asm volatile("fmla %0.4s, %1.4s, %2.s[2]" : "+w"(sum) : "w"(x), "w"(factors));
    if (lane == 3) asm volatile("fmla %0.4s, %1.4s, %2.s[3]" : "+w"(sum) : "w"(x), "w"(factors));
  }
};

}  // namespace
}  // namespace nnc
