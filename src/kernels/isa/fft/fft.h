/* Fourier transforms of the element type REAL, with one line in each lane, so that no butterfly
 * needs a shuffle. Included once for each type. */
#ifndef STK_KERNELS_ISA_FFT_FFT_H
#define STK_KERNELS_ISA_FFT_FFT_H

#include <math.h>

#include "kernels/isa/isa.h"

typedef REAL real;
typedef real reals __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
enum { LANES = VECTOR_BYTES / sizeof(real) };

typedef struct {
  reals re, im;
} pairs;

INLINE pairs plus(pairs a, pairs b) { return (pairs){a.re + b.re, a.im + b.im}; }
INLINE pairs minus(pairs a, pairs b) { return (pairs){a.re - b.re, a.im - b.im}; }
INLINE pairs scaled(pairs a, real by) { return (pairs){a.re * by, a.im * by}; }
INLINE pairs conjugate(pairs a) { return (pairs){a.re, -a.im}; }
INLINE pairs times_i(pairs a) { return (pairs){-a.im, a.re}; }

INLINE pairs times(pairs a, pairs b) {
  return (pairs){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* By the number at `index` of a table. */
INLINE pairs turned(pairs a, const void *table, int64_t index) {
  const real *w = (const real *)table + 2 * index;
  return (pairs){a.re * w[0] - a.im * w[1], a.re * w[1] + a.im * w[0]};
}

/* ---- Stockham's passes ---- */

INLINE void butterfly_of_four(const pairs *x, int64_t gap, pairs *y) {
  pairs sum = plus(x[0], x[2 * gap]), difference = minus(x[0], x[2 * gap]);
  pairs odd_sum = plus(x[gap], x[3 * gap]), odd_difference = times_i(minus(x[gap], x[3 * gap]));
  y[0] = plus(sum, odd_sum);
  y[1] = minus(difference, odd_difference);
  y[2] = minus(sum, odd_sum);
  y[3] = plus(difference, odd_difference);
}

INLINE void butterfly_of_eight(const pairs *x, int64_t gap, pairs *y) {
  pairs even[4], odd[4];
  butterfly_of_four(x, 2 * gap, even);
  butterfly_of_four(x + gap, 2 * gap, odd);
  odd[1] = scaled(minus(odd[1], times_i(odd[1])), (real)M_SQRT1_2);
  odd[2] = scaled(times_i(odd[2]), -1);
  odd[3] = scaled(plus(odd[3], times_i(odd[3])), (real)-M_SQRT1_2);
  UNROLL for (int k = 0; k < 4; k++) {
    y[k] = plus(even[k], odd[k]);
    y[k + 4] = minus(even[k], odd[k]);
  }
}

/* Outputs k and radix - k share their cosine and sine terms. */
INLINE void odd_butterfly(int radix, const real *roots, const pairs *x, int64_t gap, pairs *y) {
  y[0] = x[0];
  for (int j = 1; j < radix; j++) y[0] = plus(y[0], x[j * gap]);
  for (int k = 1; k <= radix / 2; k++) {
    pairs cosines = x[0], sines = {{0}, {0}};
    for (int j = 1, turn = k; j <= radix / 2; j++, turn += turn + k < radix ? k : k - radix) {
      pairs near = x[j * gap], far = x[(radix - j) * gap];
      cosines = plus(cosines, scaled(plus(near, far), roots[2 * gap * turn]));
      sines = plus(sines, scaled(minus(near, far), roots[2 * gap * turn + 1]));
    }
    y[k] = plus(cosines, times_i(sines));
    y[radix - k] = minus(cosines, times_i(sines));
  }
}

/* Each group has its own twiddles, and `run` butterflies on neighbouring elements. */
INLINE void pass(int radix, const real *roots, int64_t groups, int64_t run, const pairs *restrict x,
                 pairs *restrict y) {
  int64_t gap = groups * run;
  for (int64_t group = 0; group < groups; group++, x += run, y += radix * run) {
    for (int64_t i = 0; i < run; i++) {
      pairs made[STK_LARGEST_RADIX];
      if (radix == 8) {
        butterfly_of_eight(x + i, gap, made);
      } else if (radix == 4) {
        butterfly_of_four(x + i, gap, made);
      } else if (radix == 2) {
        made[0] = plus(x[i], x[i + gap]);
        made[1] = minus(x[i], x[i + gap]);
      } else {
        odd_butterfly(radix, roots, x + i, gap, made);
      }
      y[i] = made[0];
      _Pragma("GCC unroll 8") for (int k = 1; k < radix; k++) y[i + k * run] =
          group ? turned(made[k], roots, k * group * run) : made[k];
    }
  }
}

/* The values, and as much room again for the next stage to write them to. */
typedef struct {
  pairs *now, *next;
} buffers;

INLINE buffers swapped(buffers b) { return (buffers){b.next, b.now}; }

static buffers run_passes(const void *roots, int64_t length, buffers b) {
  for (int64_t groups = length, run = 1; groups > 1; b = swapped(b)) {
    int radix = stk_fft_radix(groups);
    if (!radix) break;
    groups /= radix;
    switch (radix) {
      case 2: pass(2, roots, groups, run, b.now, b.next); break;
      case 3: pass(3, roots, groups, run, b.now, b.next); break;
      case 4: pass(4, roots, groups, run, b.now, b.next); break;
      case 5: pass(5, roots, groups, run, b.now, b.next); break;
      case 8: pass(8, roots, groups, run, b.now, b.next); break;
      default: pass(radix, roots, groups, run, b.now, b.next);
    }
    run *= radix;
  }
  return b;
}

/* An inverse transform is a forward one that is read backward. */
INLINE int64_t mirror(int64_t k, int64_t length) { return k ? length - k : 0; }

/* Bluestein's method: a convolution with a chirp. */
static buffers convolve(const stk_fft *f, buffers b) {
  for (int64_t k = 0; k < f->padded; k++)
    b.now[k] = k < f->points ? turned(b.now[k], f->chirp, k) : (pairs){{0}, {0}};
  b = run_passes(f->roots, f->padded, b);
  for (int64_t k = 0; k < f->padded; k++) b.now[k] = turned(b.now[k], f->filter, k);
  b = run_passes(f->roots, f->padded, b);
  for (int64_t k = 0; k < f->points; k++)
    b.next[k] = turned(b.now[mirror(k, f->padded)], f->chirp, k);
  return swapped(b);
}

static buffers transform(const stk_fft *f, buffers b) {
  b = f->chirp ? convolve(f, b) : run_passes(f->roots, f->points, b);
  if (!f->inverse) return b;
  for (int64_t k = 0; k < f->points; k++)
    b.next[k] = scaled(b.now[mirror(k, f->points)], 1 / (real)f->length);
  return swapped(b);
}

/* ---- Between lines and lanes ---- */

INLINE void move_neighbours(bool reads, int64_t lines, real *restrict memory,
                            real *restrict lanes) {
  for (int64_t i = 0; i < lines; i++) {
    for (int part = 0; part < 2; part++) {
      real *ends[] = {&memory[2 * i + part], &lanes[part * LANES + i]};
      *ends[reads] = *ends[!reads];
    }
  }
}

/* An element has one part or two. Either the elements or the lines are adjacent. */
INLINE void move_lines(bool reads, int64_t lines, int64_t elements, int parts, real *memory,
                       stk_strides2 strides, pairs *lanes) {
  stk_strides2 by_line = {1, strides.row * parts}, by_lane = {LANES, 1};
  if (strides.col == 1 && reads)
    PER_ISA(stk_copy)(sizeof(real), elements * parts, lines, memory, by_line, lanes, by_lane);
  else if (strides.col == 1)
    PER_ISA(stk_copy)(sizeof(real), elements * parts, lines, lanes, by_lane, memory, by_line);
  else if (lines == LANES)
    for (int64_t k = 0; k < elements; k++)
      move_neighbours(reads, LANES, memory + 2 * k * strides.col, (real *)&lanes[k]);
  else
    for (int64_t k = 0; k < elements; k++)
      move_neighbours(reads, lines, memory + 2 * k * strides.col, (real *)&lanes[k]);
}

/* ---- Real signals. One of even length is a complex one of half the length ---- */

static buffers transform_signal(const stk_fft *f, buffers b) {
  int64_t n = f->points;
  if (!f->half_roots) {
    for (int64_t k = 0; k < n; k++) b.next[k] = (pairs){((reals *)b.now)[k], {0}};
    b = transform(f, swapped(b));
    b.now[0].im = (reals){0};
    return b;
  }
  b = transform(f, b);
  b.next[0] = (pairs){b.now[0].re + b.now[0].im, {0}};
  b.next[n] = (pairs){b.now[0].re - b.now[0].im, {0}};
  for (int64_t k = 1; k < n; k++) {
    pairs other = conjugate(b.now[n - k]);
    pairs odd = turned(times_i(minus(other, b.now[k])), f->half_roots, k);
    b.next[k] = scaled(plus(plus(b.now[k], other), odd), (real)0.5);
  }
  return swapped(b);
}

/* The imaginary parts that a real signal cannot have are ignored. */
static buffers restore_signal(const stk_fft *f, buffers b) {
  int64_t n = f->points;
  b.now[0].im = (reals){0};
  if (!f->half_roots) {
    for (int64_t k = n / 2 + 1; k < n; k++) b.now[k] = conjugate(b.now[n - k]);
    b = transform(f, b);
    for (int64_t k = 0; k < n; k++) ((reals *)b.next)[k] = b.now[k].re;
    return swapped(b);
  }
  b.now[n].im = (reals){0};
  for (int64_t k = 0; k < n; k++) {
    pairs other = conjugate(b.now[n - k]);
    b.next[k] =
        plus(plus(b.now[k], other), times_i(turned(minus(b.now[k], other), f->half_roots, k)));
  }
  return transform(f, swapped(b));
}

static void run(const stk_fft *f, int64_t first_line, int64_t lines, const void *from, void *to,
                void *scratch) {
  buffers b = {scratch, (pairs *)scratch + f->padded + 1};
  bool from_real = f->real && !f->inverse, to_real = f->real && f->inverse;
  int64_t width = f->real ? f->length / 2 + 1 : f->length;
  move_lines(true, lines, from_real ? f->length : width, from_real ? 1 : 2, (real *)from, f->from,
             b.now);
  b = from_real ? transform_signal(f, b) : to_real ? restore_signal(f, b) : transform(f, b);
  for (int64_t k = 1; f->lane_twiddles && k < width; k++)
    b.now[k] = times(b.now[k], turned(((const pairs *)f->lane_twiddles)[k], f->group_twiddles,
                                      first_line / LANES * width + k));
  move_lines(false, lines, to_real ? f->length : width, to_real ? 1 : 2, to, f->to, b.now);
}

const stk_fft_kernels PER_ISA(JOIN(stk_fft, REAL)) = {LANES, run};

#endif
