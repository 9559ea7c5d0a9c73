// Surrounds x with a scalar. ROW_INSIDE says whether `row` of the output meets x, and X_ROW where that starts.
kernel void NAME(INPUT(x) INPUT(fill) OPERANDS_AND_OUTPUT) {
  enum { BLOCKS = (COLUMNS + 3) / 4 };
  const int item = get_global_id(0);
  if (item >= ITEMS) return;
  const int row = item / BLOCKS, column = item % BLOCKS * 4, lanes = LANES(COLUMNS, column);
  float elements[4];
#pragma unroll
  for (int lane = 0; lane < 4; ++lane) {
    const int from = column + lane - BEFORE;
    const bool inside = (ROW_INSIDE) && from >= 0 && from < IN_COLUMNS;
    elements[lane] = inside ? LOAD_ONE(x_buffer + x_start + (X_ROW) + from) : LOAD_ONE(fill_buffer + fill_start);
  }
  const float4 x0 = (float4)(elements[0], elements[1], elements[2], elements[3]);
  FINISH;
}
