// Fourier transforms along the last axis, of lengths whose prime factors are at most 7. A work item is one transform.
//
// The complex points are a matrix [rows, columns], with the real and the imaginary parts in planes of their own. Its
// columns are transformed, it is twiddled and transposed, and its columns are transformed again. So every butterfly
// works on whole vectors across the columns, and nothing is shuffled but in the one transpose. A real signal goes
// through as half as many complex points.
//
// Geometry: batch, rows, columns, and `plane`, the floats in each of four planes of scratch.
// Parameters: complex tables, each its real parts and then its imaginary ones. With w(n) = exp(-2 pi i / n), they are
// w(rows)^k, w(columns)^k, w(points)^(row * column) and, for a real signal, the factors of `untangle`.
#pragma once

#include "kernels/args.h"
#include "simd/vector.h"

namespace nnc {
namespace {
namespace fft {

struct Complexes {
  Floats re, im;

  NNC_INLINE Complexes operator+(Complexes z) const { return {re + z.re, im + z.im}; }
  NNC_INLINE Complexes operator-(Complexes z) const { return {re - z.re, im - z.im}; }
  NNC_INLINE Complexes operator*(Complexes z) const { return {re * z.re - im * z.im, mul_add(re, z.im, im * z.re)}; }
  NNC_INLINE Complexes operator*(float x) const { return {re * splat(x), im * splat(x)}; }
  NNC_INLINE Complexes times_i() const { return {-im, re}; }
};

struct Source {
  const float *re, *im;

  NNC_INLINE Complexes read(int at, int count) const { return {load(re + at, count), load(im + at, count)}; }
  NNC_INLINE Complexes spread(int at) const { return {splat(re[at]), splat(im[at])}; }
};

struct Planes {
  float *re, *im;

  NNC_INLINE operator Source() const { return {re, im}; }
  NNC_INLINE void write(int at, Complexes z, int count) const {
    store(re + at, z.re, count);
    store(im + at, z.im, count);
  }
};

// A transform of Radix points, in place. roots[k * step] is w(Radix)^k.
template <int Radix>
NNC_INLINE void butterfly(Complexes (&z)[Radix], [[maybe_unused]] Source roots, [[maybe_unused]] int step) {
  if constexpr (Radix == 2) {
    const Complexes difference = z[0] - z[1];
    z[0] = z[0] + z[1], z[1] = difference;
  } else if constexpr (Radix == 4) {
    const Complexes a = z[0] + z[2], b = z[0] - z[2], c = z[1] + z[3], d = (z[1] - z[3]).times_i();
    z[0] = a + c, z[1] = b - d, z[2] = a - c, z[3] = b + d;
  } else {
    // Points j and Radix - j meet conjugate roots: their sum takes the cosine, and their difference the sine.
    constexpr int kPairs = Radix / 2;
    const Complexes first = z[0];
    Complexes sums[kPairs], differences[kPairs];
    NNC_UNROLL for (int j = 0; j < kPairs; ++j) {
      sums[j] = z[j + 1] + z[Radix - 1 - j], differences[j] = (z[j + 1] - z[Radix - 1 - j]).times_i();
      z[0] = z[0] + sums[j];
    }
    NNC_UNROLL for (int k = 1; k <= kPairs; ++k) {
      Complexes even = first + sums[0] * roots.re[k * step], odd = differences[0] * roots.im[k * step];
      NNC_UNROLL for (int j = 1; j < kPairs; ++j) {
        const int root = (j + 1) * k % Radix * step;
        even = even + sums[j] * roots.re[root], odd = odd + differences[j] * roots.im[root];
      }
      z[k] = even + odd, z[Radix - k] = even - odd;
    }
  }
}

// One of Stockham's passes down the columns of [length, width], which leaves [length / Radix, width * Radix] to do.
// roots[k * step] is w(length)^k.
template <int Radix>
NNC_NOINLINE void pass(Source from, Planes to, int length, int width, Source roots, int step) {
  const int rest = length / Radix;
  for (int row = 0; row < rest; ++row) {
    for_each_vector(width, [&](int column, int count) NNC_INLINE_LAMBDA {
      Complexes z[Radix];
      NNC_UNROLL for (int k = 0; k < Radix; ++k) z[k] = from.read((k * rest + row) * width + column, count);
      butterfly(z, roots, rest * step);
      NNC_UNROLL for (int k = 0; k < Radix; ++k) {
        to.write((row * Radix + k) * width + column, k && row ? z[k] * roots.spread(k * row * step) : z[k], count);
      }
    });
  }
}

template <class Geometry>
class Transform {
 public:
  NNC_INLINE Transform(const Geometry& g, const Args& args)
      : g_(g),
        tables_(static_cast<const float*>(args.parameters)),
        free_(static_cast<float*>(args.scratch)),
        taken_(free_ + 2 * g.plane) {}

  constexpr int points() const { return g_.rows * g_.columns; }

  // The pair of planes that was not handed out last.
  NNC_INLINE Planes next_planes() {
    float* const planes = free_;
    free_ = taken_, taken_ = planes;
    return {planes, planes + g_.plane};
  }

  // `z` lies outside the scratch or in the planes handed out last, and the result lies in those.
  NNC_INLINE Source of(Source z) {
    z = down_columns<true>(z);
    const Planes turned = next_planes();
    twiddle_and_transpose(z, turned);
    return down_columns<false>(turned);
  }

  // Between a real signal's spectrum and that of its samples taken in pairs, either way. With c = conj(z[points - k]),
  // to[k] = (z[k] + c) * scale + (z[k] - c) * factors[k].
  NNC_INLINE void untangle(Source z, Source conjugates, Planes to, float scale) const {
    const Source factors = table(g_.rows + g_.columns + points(), points());
    for_each_vector(points(), [&](int k, int count) NNC_INLINE_LAMBDA {
      const Complexes a = z.read(k, count), c = conjugates.read(k, count);
      to.write(k, (a + c) * scale + (a - c) * factors.read(k, count), count);
    });
  }

  // Leaves the first bin to the caller.
  NNC_INLINE Planes conjugates_in_reverse(Source z) {
    const Planes to = next_planes();
    const int end = points();
    NNC_INDEPENDENT for (int k = 1; k < end; ++k) to.re[k] = z.re[end - k], to.im[k] = -z.im[end - k];
    return to;
  }

 private:
  NNC_INLINE Source table(int start, int size) const { return {tables_ + 2 * start, tables_ + 2 * start + size}; }

  template <bool First>
  NNC_INLINE Source down_columns(Source z) {
    const int height = First ? g_.rows : g_.columns, width = First ? g_.columns : g_.rows;
    const Source roots = table(First ? 0 : g_.rows, height);
    int done = 1;
    // A specialised kernel keeps only the passes that its height has a factor for.
    const auto passes = [&](int radix, auto run_pass) NNC_INLINE_LAMBDA {
      while (height % radix == 0 && height / done % radix == 0) {
        const Planes to = next_planes();
        run_pass(z, to, height / done, width * done, roots, done);
        z = to, done *= radix;
      }
    };
    passes(4, pass<4>), passes(2, pass<2>), passes(3, pass<3>), passes(5, pass<5>), passes(7, pass<7>);
    return z;
  }

  NNC_INLINE void twiddle_and_transpose(Source from, Planes to) const {
    const Source twiddles = table(g_.rows + g_.columns, points());
    for_each_vector(g_.rows, [&](int row, int rows) NNC_INLINE_LAMBDA {
      for_each_vector(g_.columns, [&](int column, int columns) NNC_INLINE_LAMBDA {
        Floats re[kLanes], im[kLanes];
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) {
          const int at = (row + least(i, rows - 1)) * g_.columns + column;
          const Complexes z = from.read(at, columns) * twiddles.read(at, columns);
          re[i] = z.re, im[i] = z.im;
        }
        transpose(re), transpose(im);
        NNC_UNROLL for (int i = 0; i < kLanes; ++i) {
          if (i < columns) to.write((column + i) * g_.rows + row, {re[i], im[i]}, rows);
        }
      });
    });
  }

  const Geometry& g_;
  const float* tables_;
  float *free_, *taken_;
};

}  // namespace fft

// Real and imaginary parts [batch, points] -> [2, batch, points].
template <class Geometry>
struct FFT {
  Geometry g;

  constexpr int items() const { return g.batch; }
  constexpr size_t scratch_bytes() const { return sizeof(float) * 4 * g.plane; }

  void run(const Args& args, int begin, int end) const {
    fft::Transform<Geometry> transform(g, args);
    const int points = transform.points();
    for (ptrdiff_t item = begin; item < end; ++item) {
      const fft::Source z = transform.of({args.input(0) + item * points, args.input(1) + item * points});
      copy_floats(args.output() + item * points, z.re, points);
      copy_floats(args.output() + (g.batch + item) * points, z.im, points);
    }
  }
};

// [batch, 2 * points] -> [2, batch, points + 1].
template <class Geometry>
struct RealFFT {
  Geometry g;

  constexpr int items() const { return g.batch; }
  constexpr size_t scratch_bytes() const { return sizeof(float) * 4 * g.plane; }

  void run(const Args& args, int begin, int end) const {
    fft::Transform<Geometry> transform(g, args);
    const int points = transform.points(), bins = points + 1;
    for (ptrdiff_t item = begin; item < end; ++item) {
      const float* const in = args.input() + item * 2 * points;
      const fft::Planes pairs = transform.next_planes();
      NNC_INDEPENDENT for (int k = 0; k < points; ++k) pairs.re[k] = in[2 * k], pairs.im[k] = in[2 * k + 1];
      const fft::Source spectrum = transform.of(pairs);
      const fft::Planes conjugates = transform.conjugates_in_reverse(spectrum);
      conjugates.re[0] = spectrum.re[0], conjugates.im[0] = -spectrum.im[0];
      const fft::Planes out = {args.output() + item * bins, args.output() + (g.batch + item) * bins};
      transform.untangle(spectrum, conjugates, out, 0.5f);
      out.re[points] = spectrum.re[0] - spectrum.im[0];
      out.im[0] = out.im[points] = 0;
    }
  }
};

// Real and imaginary parts [batch, points + 1] -> [batch, 2 * points].
template <class Geometry>
struct InverseRealFFT {
  Geometry g;

  constexpr int items() const { return g.batch; }
  constexpr size_t scratch_bytes() const { return sizeof(float) * 4 * g.plane; }

  void run(const Args& args, int begin, int end) const {
    fft::Transform<Geometry> transform(g, args);
    const int points = transform.points(), bins = points + 1;
    const float scale = 0.5f / float(points);
    for (ptrdiff_t item = begin; item < end; ++item) {
      const fft::Source in = {args.input(0) + item * bins, args.input(1) + item * bins};
      const fft::Planes spectrum = transform.conjugates_in_reverse(in);
      spectrum.re[0] = spectrum.im[0] = 0;
      transform.untangle(in, spectrum, spectrum, scale);
      spectrum.re[0] = (in.re[0] + in.re[points]) * scale, spectrum.im[0] = (in.re[0] - in.re[points]) * scale;
      // With the parts exchanged before and after, the forward transform runs backwards.
      const fft::Source pairs = transform.of({spectrum.im, spectrum.re});
      float* const out = args.output() + item * 2 * points;
      NNC_INDEPENDENT for (int k = 0; k < points; ++k) out[2 * k] = pairs.im[k], out[2 * k + 1] = pairs.re[k];
    }
  }
};

}  // namespace
}  // namespace nnc
