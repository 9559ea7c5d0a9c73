// What all OpenCL kernels share. A program is this file and then, for each distinct layer, a preamble of #defines
// followed by one of the other files. The language is OpenCL C 1.1 without extensions.
//
// Every preamble defines:
//
//   NAME                the kernel's name
//   ITEMS               the work items along dimension 0; the range is rounded up to whole groups
//   SPLIT               the work items along dimension 1, all in one group, which share one long sum through
//                       local memory; 1 in every plan for a Mali
//   GROUP               the most work items that a group has along dimension 0
//   ALIGNED             whether every whole vector starts at a multiple of four elements
//   EACH_OPERAND(DO)    DO(name, where `row` starts, the step between columns) for each operand of the formula
//   FORMULA             statements that compute `result` from the operands
//   Y_ROW, Y_STEP       the same two distances for the output
//
// Distances are in elements. A tensor arrives as a buffer and a start, so that equal layers share a kernel.

// HALF stores tensors and weights in 16 bits. Arithmetic is always in 32.
#if HALF
#define real half
#define LOAD_ONE(p) vload_half(0, p)
#define LOAD_FOUR(p, aligned) ((aligned) ? vloada_half4(0, p) : vload_half4(0, p))
#define STORE_ONE(p, value) vstore_half(value, 0, p)
#define STORE_FOUR(p, value, aligned) ((aligned) ? vstorea_half4(value, 0, p) : vstore_half4(value, 0, p))
#else
#define real float
#define LOAD_ONE(p) (*(p))
#define LOAD_FOUR(p, aligned) ((aligned) ? *(const global float4*)(p) : vload4(0, p))
#define STORE_ONE(p, value) (*(p) = (value))
#define STORE_FOUR(p, value, aligned) ((aligned) ? (void)(*(global float4*)(p) = (value)) : vstore4(value, 0, p))
#endif

#define INLINE __attribute__((always_inline))

// How many of the four columns from `column` on exist. It is a constant wherever it can be.
#define LANES(columns, column) ((columns) % 4 ? min(4, (columns) - (column)) : 4)

INLINE float4 load(const global real* p, int step, int lanes, bool aligned) {
  if (step == 1 && lanes == 4) return LOAD_FOUR(p, aligned);
  float4 value = (float4)(LOAD_ONE(p));
  if (step == 0) return value;
  if (lanes > 1) value.y = LOAD_ONE(p + step);
  if (lanes > 2) value.z = LOAD_ONE(p + 2 * step);
  if (lanes > 3) value.w = LOAD_ONE(p + 3 * step);
  return value;
}

INLINE void store(global real* p, float4 value, int step, int lanes, bool aligned) {
  if (step == 1 && lanes == 4) {
    STORE_FOUR(p, value, aligned);
    return;
  }
  STORE_ONE(p, value.x);
  if (lanes > 1) STORE_ONE(p + step, value.y);
  if (lanes > 2) STORE_ONE(p + 2 * step, value.z);
  if (lanes > 3) STORE_ONE(p + 3 * step, value.w);
}

// Packed weights are whole, aligned vectors.
INLINE float4 weight(const global real* weights, int vector) { return LOAD_FOUR(weights + 4 * vector, true); }

// A long sum is taken in blocks, as in kernels/sums.h, and from the limits of kernels/sum_limits.h on.
#define BLOCK_TERMS 256
#define IS_LONG_SUM(terms) ((terms) > 2 * BLOCK_TERMS)
#define IS_DEEP_LAYER(depth) ((depth) > 4608)

// Adds `part` to `total`, and leaves in it what was rounded off. An infinite total leaves nothing.
INLINE void carry(float4* total, float4* part) {
  const float4 sum = *total + *part;
  *part = select((float4)(0.0f), *part - (sum - *total), isfinite(sum));
  *total = sum;
}

// The totals behind the `count` running sums of an array. Unless the sums are long, none of this leaves any code.
#define START_TOTALS(is_long, count)           \
  enum { LONG = (is_long), TOTALS = (count) }; \
  float4 totals[TOTALS];                       \
  int pending = 0;                             \
  for (int t = 0; t < TOTALS; ++t) totals[t] = (float4)(-0.0f)
#define COUNT_TERMS(sums, terms)                                  \
  if (LONG && (pending += (terms)) >= BLOCK_TERMS) {              \
    for (int t = 0; t < TOTALS; ++t) carry(totals + t, sums + t); \
    pending = 0;                                                  \
  }
#define FINISH_TOTALS(sums) \
  for (int t = 0; LONG && t < TOTALS; ++t) (sums)[t] += totals[t]

// The arguments, in their order. The output may be an operand's memory, but never an input's.
#define INPUT(name) const global real* restrict name##_buffer, const int name##_start,
#define DECLARE_OPERAND(name, start, step) const global real* name##_buffer, const int name##_start,
#define OPERANDS_AND_OUTPUT EACH_OPERAND(DECLARE_OPERAND) global real* y_buffer, const int y_start
#define PARAMETERS(type, name) const global type* restrict name

// Applies the formula to `lanes` elements at `row` and `column`, and stores them. An epilogue's first operand is `x0`.
#define LOAD_OPERAND(name, start, step) \
  const float4 name = load(name##_buffer + name##_start + (start) + column * (step), step, lanes, ALIGNED);
#define FINISH               \
  EACH_OPERAND(LOAD_OPERAND) \
  FORMULA                    \
  store(y_buffer + y_start + (Y_ROW) + column * (Y_STEP), result, Y_STEP, lanes, ALIGNED)

// The elementwise functions whose meaning, in nnc/ops/elementwise.py, is not a built-in's.
INLINE float4 plus(float4 a, float4 b) { return a + b; }
INLINE float4 times(float4 a, float4 b) { return a * b; }
INLINE float4 maximum(float4 a, float4 b) { return select(b, a, (a > b) | isnan(a)); }
INLINE float4 minimum(float4 a, float4 b) { return select(b, a, (a < b) | isnan(a)); }
INLINE float4 signum(float4 x) { return select(sign(x), x, isnan(x)); }
INLINE float4 prelu(float4 x, float4 slope) { return select(x, x * slope, x < 0.0f); }
INLINE float4 sigmoid(float4 x) { return 1.0f / (1.0f + exp(-x)); }
// Some drivers' tanh never reaches -1, which leaves x * (1 + tanh(x)) far from 0. Beyond 9.1 the true one rounds to it.
INLINE float4 saturating_tanh(float4 x) { return select(tanh(x), sign(x), fabs(x) > 9.1f); }
// OpenCL's division may be 2.5 roundings off, so that floor(41 / 41) is 0. One correction makes exact quotients exact.
INLINE float4 divide(float4 a, float4 b) {
  const float4 rough = a / b, rest = fma(-rough, b, a), better = rough + rest / b;
  return select(rough, better, (rest != 0.0f) & isfinite(better));
}
INLINE float4 floor_mod(float4 a, float4 b) {
  const float4 rest = fmod(a, b);
  return select(rest, rest + b, (rest != 0.0f) & ((rest < 0.0f) != (b < 0.0f)));
}
