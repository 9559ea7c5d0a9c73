/* The kernel of FindPeaks. plugin.py says what it computes. */
#include <math.h>

#include "nnc_custom.h"

const char* find_peaks(const nnc_custom_call* call) {
  const int32_t* shape = call->inputs[0]->shape;
  const int height = shape[1], width = shape[2], channels = shape[3];
  const float temperature = (float)nnc_custom_float(call, "temperature", 1);
  float* positions = call->outputs[0]->data;
  float* heights = call->outputs[1]->data;

  for (int channel = 0; channel < channels; ++channel) {
    const float* heat = (const float*)call->inputs[0]->data + channel;
    float peak = -INFINITY;
    for (int pixel = 0; pixel < height * width; ++pixel) {
      if (heat[pixel * channels] > peak || isnan(heat[pixel * channels])) peak = heat[pixel * channels];
    }
    if (!isfinite(peak)) return "a channel has no finite peak";

    float total = 0, x = 0, y = 0;
    for (int row = 0; row < height; ++row) {
      for (int column = 0; column < width; ++column) {
        const float weight = expf((heat[(row * width + column) * channels] - peak) / temperature);
        total += weight, x += weight * (float)column, y += weight * (float)row;
      }
    }
    positions[2 * channel] = x / total;
    positions[2 * channel + 1] = y / total;
    heights[channel] = peak;
  }
  return NULL;
}
