#include "wav.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PCM = 1, FLOAT = 3, EXTENSIBLE = 0xFFFE };

struct format {
  unsigned encoding, channels, rate, bytes; /* `bytes` is the size of one channel's sample. */
};

static uint64_t little_endian(const unsigned char* at, unsigned bytes) {
  uint64_t value = 0;
  while (bytes--) value = value << 8 | at[bytes];
  return value;
}

/* Reads up to the first sample, and gives the size of the samples. It never seeks, so the file may be a pipe. */
static const char* read_header(FILE* file, struct format* format, uint64_t* size) {
  unsigned char riff[12], chunk[8], fields[26] = {0};
  if (!fread(riff, sizeof riff, 1, file) || memcmp(riff, "RIFF", 4) || memcmp(riff + 8, "WAVE", 4)) {
    return "it is not a WAV file; convert it with `ffmpeg -i FILE out.wav`";
  }
  for (;;) {
    if (!fread(chunk, sizeof chunk, 1, file)) return "it ends before its samples";
    *size = little_endian(chunk + 4, 4);
    if (!memcmp(chunk, "data", 4)) break;
    int byte;
    for (uint64_t k = 0; k < *size + *size % 2 && (byte = getc(file)) != EOF; ++k) {
      if (!memcmp(chunk, "fmt ", 4) && k < sizeof fields) fields[k] = (unsigned char)byte;
    }
  }
  format->encoding = little_endian(fields + (little_endian(fields, 2) == EXTENSIBLE ? 24 : 0), 2);
  format->channels = little_endian(fields + 2, 2);
  format->rate = little_endian(fields + 4, 4);
  if (!format->channels || format->rate < 1000 || format->rate > 1000000) return "its format is missing or damaged";
  const unsigned bytes = format->bytes = little_endian(fields + 12, 2) / format->channels;
  if (format->encoding == PCM && bytes >= 1 && bytes <= 4) return NULL;
  if (format->encoding == FLOAT && (bytes == 4 || bytes == 8)) return NULL;
  return "its samples are compressed; convert it with `ffmpeg -i FILE out.wav`";
}

static float sample_at(const unsigned char* at, const struct format* format) {
  const uint64_t bits = little_endian(at, format->bytes);
  if (format->encoding == FLOAT) {
    const union {
      uint32_t bits;
      float value;
    } narrow = {(uint32_t)bits};
    const union {
      uint64_t bits;
      double value;
    } wide = {bits};
    return format->bytes == 4 ? narrow.value : (float)wide.value;
  }
  const double value = ldexp((double)bits, 1 - 8 * (int)format->bytes); /* From 0 to 2. Only bytes have no sign. */
  return (float)(format->bytes == 1 ? value - 1 : value >= 1 ? value - 2 : value);
}

/* A recorder that writes to a pipe claims a huge size, so the end of the file also ends the samples. */
static const char* read_samples(FILE* file, const struct format* format, uint64_t size, struct sound* sound) {
  static unsigned char frame[UINT16_MAX];
  const size_t frame_size = format->channels * format->bytes;
  for (size_t room = 0; sound->count < size / frame_size && fread(frame, frame_size, 1, file);) {
    if (sound->count == room) {
      float* larger = room < SIZE_MAX / 16 ? realloc(sound->samples, (room += room + 65536) * sizeof(float)) : NULL;
      if (!larger) return "there is not enough memory for it";
      sound->samples = larger;
    }
    float sum = 0;
    for (size_t at = 0; at < frame_size; at += format->bytes) sum += sample_at(frame + at, format);
    if (!isfinite(sum)) return "a sample is not a finite number";
    sound->samples[sound->count++] = sum / format->channels;
  }
  return ferror(file) ? "cannot read it" : sound->count ? NULL : "it has no samples";
}

/* With a Lanczos filter, which takes out the pitches that the lower of the two rates cannot hold. */
static const char* resample(struct sound* sound, unsigned from, unsigned to) {
  enum { LOBES = 16, STEPS = 1024 };
  static float filter[LOBES * STEPS + 1] = {1};
  for (int k = 1; k < LOBES * STEPS; ++k) {
    const double x = acos(-1) * k / STEPS;
    filter[k] = (float)(sin(x) * sin(x / LOBES) * LOBES / (x * x));
  }
  const double step = (double)from / to, lobe = fmax(step, 1), wanted = ceil(sound->count / step);
  float* samples = wanted < SIZE_MAX / 8 ? calloc((size_t)wanted, sizeof(float)) : NULL;
  if (!samples) return "there is not enough memory for it";
  for (size_t k = 0; k < wanted; ++k) {
    const double centre = k * step, end = fmin(centre + LOBES * lobe, sound->count);
    for (size_t at = (size_t)fmax(ceil(centre - LOBES * lobe), 0); at < end; ++at) {
      samples[k] += sound->samples[at] * filter[(int)(fabs(at - centre) * (STEPS / lobe) + 0.5)];
    }
    samples[k] /= lobe;
  }
  free(sound->samples);
  *sound = (struct sound){samples, (size_t)wanted};
  return NULL;
}

const char* read_wav(FILE* file, unsigned rate, struct sound* sound) {
  struct format format = {0};
  uint64_t size = 0;
  *sound = (struct sound){NULL, 0};
  const char* problem = read_header(file, &format, &size);
  if (!problem) problem = read_samples(file, &format, size, sound);
  if (!problem && format.rate != rate) problem = resample(sound, format.rate, rate);
  return problem;
}
