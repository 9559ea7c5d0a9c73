// Resizing, and gathering at constant indices. A work item computes four channels of a pixel.
//
// A tap is an index and the bits of a weight: TAPS_H for each row of the output, then TAPS_W for each column.
kernel void NAME(INPUT(x) OPERANDS_AND_OUTPUT, PARAMETERS(int2, taps)) {
  enum { BLOCKS = (CHANNELS + 3) / 4 };
  const int item = get_global_id(0);
  if (item >= ITEMS) return;
  const int row = item / BLOCKS, column = item % BLOCKS * 4, lanes = LANES(CHANNELS, column);
  const global real* x = x_buffer + x_start + row / (OUT_H * OUT_W) * IN_H * IN_W * IN_PITCH + column;
  float4 x0 = (float4)(-0.0f);  // Adding to it changes no value, so one tap of weight 1 is a copy.
  START_TOTALS(IS_LONG_SUM(TAPS_H * TAPS_W), 1);
  for (int i = 0; i < TAPS_H; ++i) {
    const int2 h = taps[row / OUT_W % OUT_H * TAPS_H + i];
    for (int j = 0; j < TAPS_W; ++j) {
      const int2 v = taps[OUT_H * TAPS_H + row % OUT_W * TAPS_W + j];
      x0 += load(x + (h.x * IN_W + v.x) * IN_PITCH, 1, lanes, ALIGNED) * (as_float(h.y) * as_float(v.y));
      COUNT_TERMS(&x0, 1)
    }
  }
  FINISH_TOTALS(&x0);
  FINISH;
}
