// REDUCE, SOFTMAX or NORMALIZE along the middle axis of [outer, EXTENT, INNER]. A work item takes four lines side by
// side or, where INNER is 1, one line four elements at a time.

#define STEPS (INNER > 1 ? EXTENT : (EXTENT + 3) / 4)
#define STEP_START(step) (start + (step) * (INNER > 1 ? INNER : 4))
#define STEP_LANES(step) (INNER > 1 ? LANES(INNER, inner) : LANES(EXTENT, 4 * (step)))
#define STEP_LOAD(step) load(x_buffer + x_start + STEP_START(step), 1, STEP_LANES(step), ALIGNED)
#if SPLIT > 1
#define JOIN_PARTS(combine, total)                                                           \
  shared[part][get_local_id(0)] = total;                                                     \
  barrier(CLK_LOCAL_MEM_FENCE);                                                              \
  total = shared[0][get_local_id(0)];                                                        \
  for (int k = 1; k < SPLIT; ++k) total = combine(total, shared[k][get_local_id(0)]);        \
  barrier(CLK_LOCAL_MEM_FENCE);
#else
#define JOIN_PARTS(combine, total)
#endif

// Declares `total`: `term`, an expression in `in`, combined over each line. It is taken in runs of 64 steps,
// and a long sum, which alone starts from 0, carries what each run rounds off into the next.
#define FOLD(total, combine, identity, term)                                                     \
  float4 total = (float4)(identity), total##_rest = total;                                       \
  for (int first = part; first < STEPS; first += 64 * SPLIT) {                                   \
    float4 run = total##_rest;                                                                   \
    for (int step = first; step < min(first + 64 * SPLIT, STEPS); step += SPLIT) {               \
      const float4 in = STEP_LOAD(step);                                                         \
      run = combine(run, select((float4)(identity), term, (int4)(0, 1, 2, 3) < STEP_LANES(step))); \
    }                                                                                            \
    if ((identity) == 0 && IS_LONG_SUM(STEPS / SPLIT)) {                                         \
      carry(&total, &run);                                                                       \
      total##_rest = run;                                                                        \
    } else {                                                                                     \
      total = combine(total, run);                                                               \
    }                                                                                            \
  }                                                                                              \
  JOIN_PARTS(combine, total)                                                                     \
  if (INNER == 1) total = combine(combine(total.xxxx, total.yyyy), combine(total.zzzz, total.wwww))

kernel void NAME(INPUT(x) OPERANDS_AND_OUTPUT) {
  enum { BLOCKS = (INNER + 3) / 4 };
#if SPLIT > 1
  local float4 shared[SPLIT][GROUP];
#endif
  const int item = min((int)get_global_id(0), ITEMS - 1), part = SPLIT > 1 ? (int)get_local_id(1) : 0;
  const int outer = item / BLOCKS, inner = item % BLOCKS * 4, start = outer * EXTENT * INNER + inner;

#if REDUCE
  FOLD(total, COMBINE, IDENTITY, in);
  if (get_global_id(0) >= ITEMS || part > 0) return;
  const int row = outer, column = inner, lanes = LANES(INNER, inner);
  const float4 x0 = DIVISOR > 1 ? divide(total, (float4)((float)DIVISOR)) : total;
  FINISH;
#else
#if SOFTMAX
  FOLD(largest, maximum, -INFINITY, in);
  FOLD(total, plus, 0.0f, exp(in - largest));
#else
#if CENTRES
  FOLD(sum, plus, 0.0f, in);
  const float4 mean = divide(sum, (float4)((float)EXTENT));
#else
  const float4 mean = 0.0f;
#endif
  FOLD(squares, plus, 0.0f, (in - mean) * (in - mean));
#endif
  if (get_global_id(0) >= ITEMS) return;
  for (int step = part; step < STEPS; step += SPLIT) {
    // Rows are those of the tensor. A vector crosses the end of one only where no operand minds.
    const int row = STEP_START(step) / CHANNELS, column = STEP_START(step) % CHANNELS, lanes = STEP_LANES(step);
    const float4 in = STEP_LOAD(step);
#if SOFTMAX
    const float4 x0 = LOGARITHM ? in - largest - log(total) : exp(in - largest) / total;
#else
    const float4 x0 = (in - mean) / sqrt(squares / (float)EXTENT + EPSILON);
#endif
    FINISH;
  }
#endif
}

#undef STEPS
#undef STEP_START
#undef STEP_LANES
#undef STEP_LOAD
#undef JOIN_PARTS
#undef FOLD
