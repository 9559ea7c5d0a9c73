// The inner loops of armv7's main tile, in assembly. A NEON load has no offset there, and both compilers spend an
// instruction on each address rather than advancing the pointer in the load. The sums are in q8-q15.
#pragma once

// clang-format off
#define NNC_FOR_ROW(row, text) ".if %c[rows] > " #row "\n" text ".endif\n"
#define NNC_LOAD_ROW(row, load) NNC_FOR_ROW(row,                      \
  ".if %c[rows] > " #row " + 1\n"                                     \
  load ", [%[a]], %[down]\n"                                          \
  ".else\n"                                                           \
  load ", [%[a]], %[back]\n"                                          \
  ".endif\n")
#define NNC_LOAD_WEIGHTS(registers) "vld1.32 {" #registers "}, [%[weights]:128]!\n"

// Floats and pairs multiply by lane. q0-q3 hold four steps' factors for each row. q4-q5 and q6-q7 take turns to hold
// one step's weights, which are loaded a step ahead for the sake of in-order cores.
#define NNC_FLOATS(row, left, right, d0, d1, d2, d3, factors, word, first, second) NNC_FOR_ROW(row,   \
  "vmla.f32 %q[left" #row "], " #left ", " #factors "[" #word "]\n"                                   \
  "vmla.f32 %q[right" #row "], " #right ", " #factors "[" #word "]\n")
#define NNC_PAIRS(row, left, right, d0, d1, d2, d3, factors, word, first, second) NNC_FOR_ROW(row,    \
  "vmlal.s16 %q[left" #row "], " #d0 ", " #factors "[" #first "]\n"                                   \
  "vmlal.s16 %q[right" #row "], " #d2 ", " #factors "[" #first "]\n"                                  \
  "vmlal.s16 %q[left" #row "], " #d1 ", " #factors "[" #second "]\n"                                  \
  "vmlal.s16 %q[right" #row "], " #d3 ", " #factors "[" #second "]\n")
#define NNC_EVEN_STEP(ADD, f0, f1, f2, f3)                                                            \
  ADD(0, q4, q5, d8, d9, d10, d11, f0, 0, 0, 1) ADD(1, q4, q5, d8, d9, d10, d11, f1, 0, 0, 1)         \
  ADD(2, q4, q5, d8, d9, d10, d11, f2, 0, 0, 1) ADD(3, q4, q5, d8, d9, d10, d11, f3, 0, 0, 1)
#define NNC_ODD_STEP(ADD, f0, f1, f2, f3)                                                             \
  ADD(0, q6, q7, d12, d13, d14, d15, f0, 1, 2, 3) ADD(1, q6, q7, d12, d13, d14, d15, f1, 1, 2, 3)     \
  ADD(2, q6, q7, d12, d13, d14, d15, f2, 1, 2, 3) ADD(3, q6, q7, d12, d13, d14, d15, f3, 1, 2, 3)
#define NNC_FOUR_STEPS(ADD)                                                                           \
  NNC_LOAD_WEIGHTS(d8-d11)                                                                            \
  NNC_LOAD_ROW(0, "vld1.32 {d0, d1}") NNC_LOAD_ROW(1, "vld1.32 {d2, d3}")                             \
  NNC_LOAD_ROW(2, "vld1.32 {d4, d5}") NNC_LOAD_ROW(3, "vld1.32 {d6, d7}")                             \
  NNC_LOAD_WEIGHTS(d12-d15) NNC_EVEN_STEP(ADD, d0, d2, d4, d6)                                        \
  NNC_LOAD_WEIGHTS(d8-d11)  NNC_ODD_STEP(ADD, d0, d2, d4, d6)                                         \
  NNC_LOAD_WEIGHTS(d12-d15) NNC_EVEN_STEP(ADD, d1, d3, d5, d7)                                        \
                            NNC_ODD_STEP(ADD, d1, d3, d5, d7)

// Quads: each half of a row's quad fills a register. A row's 16-bit sums are added in while the next row multiplies.
#define NNC_MULTIPLY_QUAD(row, first, second, left, right)                                            \
  NNC_LOAD_ROW(row, "vld2.16 {" #first "[], " #second "[]}") NNC_FOR_ROW(row,                         \
  "vmull.s8 " #left ", d8, " #first "\n"  "vmull.s8 " #right ", d10, " #first "\n"                    \
  "vmlal.s8 " #left ", d9, " #second "\n" "vmlal.s8 " #right ", d11, " #second "\n")
#define NNC_ADD_QUAD(row, left, right) NNC_FOR_ROW(row,                                               \
  "vpadal.s16 %q[left" #row "], " #left "\n" "vpadal.s16 %q[right" #row "], " #right "\n")
#define NNC_QUAD_STEP                                                                                 \
  NNC_LOAD_WEIGHTS(d8-d11)                                                                            \
  NNC_MULTIPLY_QUAD(0, d0, d1, q2, q3)                                                                \
  NNC_MULTIPLY_QUAD(1, d2, d3, q6, q7) NNC_ADD_QUAD(0, q2, q3)                                        \
  NNC_MULTIPLY_QUAD(2, d0, d1, q2, q3) NNC_ADD_QUAD(1, q6, q7)                                        \
  NNC_MULTIPLY_QUAD(3, d2, d3, q6, q7) NNC_ADD_QUAD(2, q2, q3) NNC_ADD_QUAD(3, q6, q7)

// `text` takes `bytes` of each row at a time.
#define NNC_RUN(text, bytes)                                                                          \
  asm volatile(text                                                                                   \
    : [left0] "+w"(s[0][0]), [right0] "+w"(s[0][1]), [left1] "+w"(s[1][0]), [right1] "+w"(s[1][1]),   \
      [left2] "+w"(s[2][0]), [right2] "+w"(s[2][1]), [left3] "+w"(s[3][0]), [right3] "+w"(s[3][1]),   \
      [a] "+&r"(a), [weights] "+&r"(weights)                                                          \
    : [down] "r"(down), [back] "r"(bytes - down * (Rows - 1)), [rows] "n"(Rows)                       \
    : "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7", "memory")
// clang-format on

namespace nnc {
namespace {

template <int Rows, class Product>
struct OwnProduct<Rows, 2, Product> {
  static constexpr int kDepth = Rows <= 4 ? 8 : 0;

  // The weights must be aligned as vectors.
  template <class Sums, class Factor, class Prefetch>
  static NNC_INLINE void add(Sums (&sums)[Rows][2], const Factor* a, ptrdiff_t step, const Factor* weights, int depth,
                             Prefetch prefetch) {
    const ptrdiff_t down = step * ptrdiff_t(sizeof(Factor));
    decltype(register_of(sums[0][0])) s[4][2];
    NNC_UNROLL for (int i = 0; i < 8; ++i) {
      if (i / 2 < Rows) {
        s[i / 2][i % 2] = register_of(sums[i / 2][i % 2]);
      } else {
        asm volatile("" : "=w"(s[i / 2][i % 2]));  // Unused: any register will do.
      }
    }
    NNC_ROLLED for (const Factor* const end = a + depth; a != end;) {
      prefetch();
      if constexpr (sizeof(Factor) == 4) NNC_RUN(NNC_FOUR_STEPS(NNC_FLOATS) NNC_FOUR_STEPS(NNC_FLOATS), 16);
      if constexpr (sizeof(Factor) == 2) NNC_RUN(NNC_FOUR_STEPS(NNC_PAIRS), 16);
      if constexpr (sizeof(Factor) == 1) NNC_RUN(NNC_QUAD_STEP NNC_QUAD_STEP, 4);
    }
    NNC_UNROLL for (int i = 0; i < 2 * Rows; ++i) sums[i / 2][i % 2] = Sums{s[i / 2][i % 2]};
  }

 private:
  static NNC_INLINE float32x4_t register_of(Floats x) { return x.lanes; }
  static NNC_INLINE Ints register_of(Ints x) { return x; }
};

}  // namespace
}  // namespace nnc

#undef NNC_FOR_ROW
#undef NNC_LOAD_ROW
#undef NNC_LOAD_WEIGHTS
#undef NNC_FLOATS
#undef NNC_PAIRS
#undef NNC_EVEN_STEP
#undef NNC_ODD_STEP
#undef NNC_FOUR_STEPS
#undef NNC_MULTIPLY_QUAD
#undef NNC_ADD_QUAD
#undef NNC_QUAD_STEP
#undef NNC_RUN
