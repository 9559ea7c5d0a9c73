// Depthwise convolution and pooling, as one of DEPTHWISE, MAX_POOL and AVERAGE_POOL says. A work item computes four
// channels of PIXELS neighbours in one row of the image.
//
// Depthwise weights are [bias, then each tap][block of four channels]. An average takes one over its count for each
// row of the output, and then for each column.
kernel void NAME(INPUT(x) OPERANDS_AND_OUTPUT
#if DEPTHWISE
                 , PARAMETERS(real, weights)
#elif AVERAGE_POOL
                 , PARAMETERS(float, shares)
#endif
) {
  enum { BLOCKS = (OUT_CHANNELS + 3) / 4, TILES = (OUT_W + PIXELS - 1) / PIXELS };
  const int item = get_global_id(0);
  if (item >= ITEMS) return;
  const int block = item % BLOCKS, column = 4 * block, lanes = LANES(OUT_CHANNELS, column);
  const int first = item / BLOCKS % TILES * PIXELS, line = item / (BLOCKS * TILES);
  const global real* x = x_buffer + x_start + line / OUT_H * IN_H * IN_W * IN_PITCH + column;
  const float4 padding = (float4)(MAX_POOL ? -INFINITY : 0.0f);

  float4 sums[PIXELS];
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) sums[p] = padding;
  START_TOTALS(!MAX_POOL && IS_LONG_SUM(KERNEL_H * KERNEL_W), PIXELS);

  for (int i = 0; i < KERNEL_H; ++i) {
    const int h = line % OUT_H * STRIDE_H - PAD_TOP + i * DILATION_H;
    // Unrolled, neighbouring pixels share their loads.
#if KERNEL_W <= 5
#pragma unroll
#endif
    for (int j = 0; j < KERNEL_W; ++j) {
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) {
        const int v = first * STRIDE_W - PAD_LEFT + (p * STRIDE_W + j * DILATION_W);
        const bool inside = h >= 0 && h < IN_H && v >= 0 && v < IN_W;
        const float4 in = inside ? load(x + (h * IN_W + v) * IN_PITCH, 1, lanes, ALIGNED) : padding;
#if DEPTHWISE
        sums[p] += in * weight(weights, (1 + i * KERNEL_W + j) * BLOCKS + block);
#else
        sums[p] = MAX_POOL ? maximum(sums[p], in) : sums[p] + in;
#endif
      }
      COUNT_TERMS(sums, 1)
    }
  }
  FINISH_TOTALS(sums);

#pragma unroll
  for (int p = 0; p < PIXELS; ++p) {
    if (first + p >= OUT_W) return;
    const int row = line * OUT_W + first + p;
#if DEPTHWISE
    const float4 x0 = sums[p] + weight(weights, block);
#elif AVERAGE_POOL
    const float4 x0 = sums[p] * (shares[line % OUT_H] * shares[OUT_H + first + p]);
#else
    const float4 x0 = sums[p];
#endif
    FINISH;
  }
}
