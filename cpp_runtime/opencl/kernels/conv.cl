// Convolution, and dense layers. A work item computes four output channels of PIXELS consecutive pixels.
//
// The weights are a vector of biases for each block of four channels, then [panel][tap][input channel][PANEL blocks].
// Neighbouring work items take a panel's blocks and then the next pixels, so they share both weights and input.
kernel void NAME(INPUT(x) OPERANDS_AND_OUTPUT, PARAMETERS(real, weights)) {
  enum {
    ROWS = BATCH * OUT_H * OUT_W,
    TILES = (ROWS + PIXELS - 1) / PIXELS,
    GROUP_INPUTS = IN_CHANNELS / GROUPS,
    GROUP_OUTPUTS = OUT_CHANNELS / GROUPS,
    GROUP_BLOCKS = (GROUP_OUTPUTS + 3) / 4,
    QUADS = GROUP_INPUTS / 4 / SPLIT  // With a split, nothing is left over.
  };
  const int item = min((int)get_global_id(0), ITEMS - 1), part = SPLIT > 1 ? (int)get_local_id(1) : 0;
  const int panel = item / (PANEL * TILES), block = panel * PANEL + item % PANEL;
  const int first_row = item / PANEL % TILES * PIXELS, group = GROUPS > 1 ? block / GROUP_BLOCKS : 0;
  const global real* x = x_buffer + x_start + group * GROUP_INPUTS + part * QUADS * 4;
  int w = GROUPS * GROUP_BLOCKS + (panel * KERNEL_H * KERNEL_W * GROUP_INPUTS + part * QUADS * 4) * PANEL + item % PANEL;

  float4 sums[PIXELS];
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) sums[p] = (float4)(0.0f);
  START_TOTALS(IS_DEEP_LAYER(KERNEL_H * KERNEL_W * GROUP_INPUTS), PIXELS);

#pragma unroll 1
  for (int tap = 0; tap < KERNEL_H * KERNEL_W; ++tap, w += GROUP_INPUTS * PANEL) {
    int starts[PIXELS];  // Negative in the padding.
#pragma unroll
    for (int p = 0; p < PIXELS; ++p) {
      const int row = min(first_row + p, ROWS - 1);
      const int h = row / OUT_W % OUT_H * STRIDE_H - PAD_TOP + tap / KERNEL_W * DILATION_H;
      const int v = row % OUT_W * STRIDE_W - PAD_LEFT + tap % KERNEL_W * DILATION_W;
      const bool inside = !PADDED || (h >= 0 && h < IN_H && v >= 0 && v < IN_W);
      starts[p] = inside ? ((row / (OUT_H * OUT_W) * IN_H + h) * IN_W + v) * IN_PITCH : -1;
    }
#if UNROLLED
#pragma unroll 4
#else
#pragma unroll 1
#endif
    for (int c = 0; c < QUADS * 4; c += 4) {
      const float4 w0 = weight(weights, w + c * PANEL), w1 = weight(weights, w + (c + 1) * PANEL);
      const float4 w2 = weight(weights, w + (c + 2) * PANEL), w3 = weight(weights, w + (c + 3) * PANEL);
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) {
        const float4 in = PADDED && starts[p] < 0 ? (float4)(0.0f) : LOAD_FOUR(x + starts[p] + c, ALIGNED);
        sums[p] += in.x * w0;
        sums[p] += in.y * w1;
        sums[p] += in.z * w2;
        sums[p] += in.w * w3;
      }
      COUNT_TERMS(sums, 4)
    }
#pragma unroll
    for (int c = GROUP_INPUTS / 4 * 4; c < GROUP_INPUTS; ++c) {
      const float4 w0 = weight(weights, w + c * PANEL);
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) sums[p] += (PADDED && starts[p] < 0 ? 0.0f : LOAD_ONE(x + starts[p] + c)) * w0;
      COUNT_TERMS(sums, 1)
    }
  }
  FINISH_TOTALS(sums);

#if SPLIT > 1
  // Each of the work items that shared the sums finishes some of the pixels.
  local float4 shared[PIXELS][SPLIT][GROUP];
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) shared[p][part][get_local_id(0)] = sums[p];
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  if (get_global_id(0) >= ITEMS) return;
  const int column = group * GROUP_OUTPUTS + block % GROUP_BLOCKS * 4;
  const int lanes = LANES(GROUP_OUTPUTS, block % GROUP_BLOCKS * 4);
#pragma unroll
  for (int turn = 0; turn < PIXELS; turn += SPLIT) {
    const int p = turn + part, row = first_row + p;
    if (p >= PIXELS || row >= ROWS) return;
    float4 x0 = weight(weights, block);
#if SPLIT > 1
    for (int other = 0; other < SPLIT; ++other) x0 += shared[p][other][get_local_id(0)];
#else
    x0 += sums[p];
#endif
    FINISH;
  }
}
