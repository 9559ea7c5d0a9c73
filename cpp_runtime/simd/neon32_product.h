// The inner loop of armv7's main tile, in assembly. A NEON load has no offset there, and both compilers spend an
// instruction on each address rather than advancing the pointer in the load.
#pragma once

// q0-q3 hold four factors for each row. q4-q5 and q6-q7 take turns to hold one step's weights, which are loaded a step
// ahead for the sake of in-order cores. That leaves q8-q15 for the sums.
// clang-format off
#define NNC_FOR_ROW(row, text) ".if %c[rows] > " #row "\n" text ".endif\n"
#define NNC_LOAD_FACTORS(row, low, high) NNC_FOR_ROW(row,             \
  ".if %c[rows] > " #row " + 1\n"                                     \
  "vld1.32 {" #low ", " #high "}, [%[a]], %[down]\n"                  \
  ".else\n"                                                           \
  "vld1.32 {" #low ", " #high "}, [%[a]], %[back]\n"                  \
  ".endif\n")
#define NNC_LOAD_WEIGHTS(registers) "vld1.32 {" #registers "}, [%[weights]:128]!\n"
#define NNC_ADD_ROW(row, left, right, factor) NNC_FOR_ROW(row,        \
  "vmla.f32 %q[left" #row "], " #left ", " factor "\n"                \
  "vmla.f32 %q[right" #row "], " #right ", " factor "\n")
#define NNC_ADD_STEP(left, right, f0, f1, f2, f3, lane)                                           \
  NNC_ADD_ROW(0, left, right, #f0 "[" #lane "]") NNC_ADD_ROW(1, left, right, #f1 "[" #lane "]")   \
  NNC_ADD_ROW(2, left, right, #f2 "[" #lane "]") NNC_ADD_ROW(3, left, right, #f3 "[" #lane "]")
#define NNC_ADD_FOUR_STEPS                                                                        \
  NNC_LOAD_WEIGHTS(d8-d11)                                                                        \
  NNC_LOAD_FACTORS(0, d0, d1) NNC_LOAD_FACTORS(1, d2, d3)                                         \
  NNC_LOAD_FACTORS(2, d4, d5) NNC_LOAD_FACTORS(3, d6, d7)                                         \
  NNC_LOAD_WEIGHTS(d12-d15) NNC_ADD_STEP(q4, q5, d0, d2, d4, d6, 0)                               \
  NNC_LOAD_WEIGHTS(d8-d11)  NNC_ADD_STEP(q6, q7, d0, d2, d4, d6, 1)                               \
  NNC_LOAD_WEIGHTS(d12-d15) NNC_ADD_STEP(q4, q5, d1, d3, d5, d7, 0)                               \
                            NNC_ADD_STEP(q6, q7, d1, d3, d5, d7, 1)
// clang-format on

namespace nnc {
namespace {

template <int Rows>
struct OwnProduct<Rows, 2, FloatProduct> {
  static constexpr int kDepth = Rows <= 4 ? 8 : 0;

  // The weights must be aligned as vectors.
  template <class Prefetch>
  static NNC_INLINE void add(Floats (&sums)[Rows][2], const float* a, ptrdiff_t step, const float* weights, int depth,
                             Prefetch prefetch) {
    float32x4_t s[4][2];
    NNC_UNROLL for (int i = 0; i < 8; ++i) {
      if (i / 2 < Rows) {
        s[i / 2][i % 2] = sums[i / 2][i % 2].lanes;
      } else {
        asm volatile("" : "=w"(s[i / 2][i % 2]));  // Unused: any register will do.
      }
    }
    NNC_ROLLED for (const float* const end = a + depth; a != end;) {
      prefetch();
      asm volatile(NNC_ADD_FOUR_STEPS NNC_ADD_FOUR_STEPS
                   : [left0] "+w"(s[0][0]), [right0] "+w"(s[0][1]), [left1] "+w"(s[1][0]), [right1] "+w"(s[1][1]),
                     [left2] "+w"(s[2][0]), [right2] "+w"(s[2][1]), [left3] "+w"(s[3][0]), [right3] "+w"(s[3][1]),
                     [a] "+&r"(a), [weights] "+&r"(weights)
                   : [down] "r"(4 * step), [back] "r"(16 - 4 * step * (Rows - 1)), [rows] "n"(Rows)
                   : "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7", "memory");
    }
    NNC_UNROLL for (int i = 0; i < 2 * Rows; ++i) sums[i / 2][i % 2].lanes = s[i / 2][i % 2];
  }
};

}  // namespace
}  // namespace nnc

#undef NNC_FOR_ROW
#undef NNC_LOAD_FACTORS
#undef NNC_LOAD_WEIGHTS
#undef NNC_ADD_ROW
#undef NNC_ADD_STEP
#undef NNC_ADD_FOUR_STEPS
