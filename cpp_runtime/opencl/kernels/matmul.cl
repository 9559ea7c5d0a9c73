// The product of two tensors. A work item computes four columns of PIXELS rows. For each matrix of the result,
// `matrices` numbers those of its two factors.
kernel void NAME(INPUT(a) INPUT(b) OPERANDS_AND_OUTPUT, PARAMETERS(int2, matrices)) {
  enum { BLOCKS = (COLUMNS + 3) / 4, TILES = (ROWS + PIXELS - 1) / PIXELS };
  const int item = get_global_id(0);
  if (item >= ITEMS) return;
  const int column = item % BLOCKS * 4, lanes = LANES(COLUMNS, column);
  const int first = item / BLOCKS % TILES * PIXELS, matrix = item / (BLOCKS * TILES);
  const global real* a = a_buffer + a_start + matrices[matrix].x * ROWS * DEPTH;
  const global real* b = b_buffer + b_start + matrices[matrix].y * DEPTH * COLUMNS + column;

  float4 sums[PIXELS];
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) sums[p] = (float4)(0.0f);
  START_TOTALS(IS_LONG_SUM(DEPTH), PIXELS);
  for (int k = 0; k < DEPTH; ++k) {
    const float4 right = load(b + k * COLUMNS, 1, lanes, ALIGNED);
#pragma unroll
    for (int p = 0; p < PIXELS; ++p) sums[p] += LOAD_ONE(a + min(first + p, ROWS - 1) * DEPTH + k) * right;
    COUNT_TERMS(sums, 1)
  }
  FINISH_TOTALS(sums);
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) {
    if (first + p >= ROWS) return;
    const int row = matrix * ROWS + first + p;
    const float4 x0 = sums[p];
    FINISH;
  }
}
