/* Reads WAV files with integer or float samples, of any rate and any number of channels. */
#pragma once

#include <stddef.h>
#include <stdio.h>

struct sound {
  float* samples; /* From -1 to 1. The caller frees them. */
  size_t count;
};

/* Mixes the channels, and resamples to `rate`. Returns null, or what is wrong with the file. */
const char* read_wav(FILE* file, unsigned rate, struct sound* sound);
