/* Stockham's self-sorting passes, one for each factor of the length. A length with a large prime
 * factor becomes a convolution of a power-of-two length, after Bluestein. */
#include "runtime/reference/ops/dft.h"

#include <math.h>

enum { LARGEST_RADIX = 31 };

struct stk_dft {
  int64_t length;
  stk_pair *spare;
  stk_pair *roots;          /* for the passes */
  stk_dft *padded;          /* or for the convolution */
  stk_pair *chirp, *filter; /* the filter is transformed and scaled */
};

/* Whole quarter turns are exact, so that the transform of a constant has exact zeros. */
static stk_pair root(int64_t k, int64_t n) {
  int64_t quarters = 4 * k / n;
  double angle = M_PI / 2 * (double)(4 * k - quarters * n) / (double)n;
  stk_pair z = {cos(angle), -sin(angle)};
  while (quarters--) z = -stk_pair_times_i(z);
  return z;
}

/* Most roots are the product of two others: that is one rounding more, and far fewer sines. */
stk_pair *stk_roots_of_unity(stk_arena *arena, int64_t n) {
  enum { FINE = 64 };
  stk_pair *roots = STK_NEW(arena, stk_pair, n);
  for (int64_t k = 0; k < n; k++)
    roots[k] = k < FINE || k % FINE == 0 ? root(k, n)
                                         : stk_pair_product(roots[k - k % FINE], roots[k % FINE]);
  return roots;
}

/* 0 if every factor is too large. */
static int next_radix(int64_t n) {
  if (n % 4 == 0) return 4;
  for (int radix = 2; radix <= LARGEST_RADIX; radix++)
    if (n % radix == 0) return radix;
  return 0;
}

static void prepare_convolution(stk_arena *arena, stk_dft *dft) {
  int64_t n = dft->length, size = 1;
  while (size < 2 * n - 1) size *= 2;
  dft->padded = stk_dft_new(arena, size);
  dft->spare = STK_NEW(arena, stk_pair, size);
  dft->chirp = STK_NEW(arena, stk_pair, n);
  dft->filter = STK_NEW(arena, stk_pair, size);
  for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
    dft->chirp[k] = root(square, 2 * n);
    dft->filter[k] = dft->filter[(size - k) % size] =
        stk_pair_conjugate(dft->chirp[k]) / (double)size;
  }
  stk_dft_run(dft->padded, dft->filter, false);
}

stk_dft *stk_dft_new(stk_arena *arena, int64_t length) {
  stk_dft *dft = STK_NEW(arena, stk_dft, 1);
  dft->length = length;
  int64_t rest = length;
  for (int radix = next_radix(rest); radix; radix = next_radix(rest)) rest /= radix;
  if (rest > 1) {
    prepare_convolution(arena, dft);
  } else {
    dft->spare = STK_NEW(arena, stk_pair, length);
    dft->roots = stk_roots_of_unity(arena, length);
  }
  return dft;
}

/* A pass does `groups` sets of butterflies. Each set has its own twiddles, and `run` butterflies
 * on neighbouring elements. */
typedef struct {
  const stk_pair *roots;
  int64_t groups, run;
} pass;

static void radix_four(pass p, const stk_pair *restrict x, stk_pair *restrict y) {
  int64_t gap = p.groups * p.run;
  for (int64_t group = 0; group < p.groups; group++, x += p.run, y += 4 * p.run) {
    int64_t turn = group * p.run;
    stk_pair w1 = p.roots[turn], w2 = p.roots[2 * turn], w3 = p.roots[3 * turn];
    for (int64_t i = 0; i < p.run; i++) {
      stk_pair even_sum = x[i] + x[i + 2 * gap], even_difference = x[i] - x[i + 2 * gap];
      stk_pair odd_sum = x[i + gap] + x[i + 3 * gap];
      stk_pair odd_difference = stk_pair_times_i(x[i + gap] - x[i + 3 * gap]);
      y[i] = even_sum + odd_sum;
      y[i + p.run] = stk_pair_product(even_difference - odd_difference, w1);
      y[i + 2 * p.run] = stk_pair_product(even_sum - odd_sum, w2);
      y[i + 3 * p.run] = stk_pair_product(even_difference + odd_difference, w3);
    }
  }
}

static void radix_two(pass p, const stk_pair *restrict x, stk_pair *restrict y) {
  int64_t gap = p.groups * p.run;
  for (int64_t group = 0; group < p.groups; group++, x += p.run, y += 2 * p.run)
    for (int64_t i = 0; i < p.run; i++) {
      y[i] = x[i] + x[i + gap];
      y[i + p.run] = stk_pair_product(x[i] - x[i + gap], p.roots[group * p.run]);
    }
}

/* Outputs k and radix - k share their cosine and sine terms. Inlined for each common radix. */
static inline __attribute__((always_inline)) void odd_radix(pass p, int radix,
                                                            const stk_pair *restrict x,
                                                            stk_pair *restrict y) {
  int64_t gap = p.groups * p.run;
  for (int64_t group = 0; group < p.groups; group++, x += p.run, y += radix * p.run)
    for (int64_t i = 0; i < p.run; i++) {
      y[i] = x[i];
      for (int j = 1; j < radix; j++) y[i] += x[i + j * gap];
      for (int k = 1; k <= radix / 2; k++) {
        stk_pair cosines = x[i], sines = {0, 0};
        for (int j = 1, turn = k; j <= radix / 2; j++, turn += turn + k < radix ? k : k - radix) {
          stk_pair near = x[i + j * gap], far = x[i + (radix - j) * gap];
          cosines += p.roots[turn * gap][0] * (near + far);
          sines += p.roots[turn * gap][1] * (near - far);
        }
        sines = stk_pair_times_i(sines);
        y[i + k * p.run] = stk_pair_product(cosines + sines, p.roots[k * group * p.run]);
        y[i + (radix - k) * p.run] =
            stk_pair_product(cosines - sines, p.roots[(radix - k) * group * p.run]);
      }
    }
}

static void run_passes(const stk_dft *dft, stk_pair *line) {
  stk_pair *x = line;
  for (pass p = {dft->roots, dft->length, 1}; p.groups > 1;) {
    int radix = next_radix(p.groups);
    stk_pair *y = x == line ? dft->spare : line;
    if (!radix) break;
    p.groups /= radix;
    switch (radix) {
      case 2: radix_two(p, x, y); break;
      case 3: odd_radix(p, 3, x, y); break;
      case 4: radix_four(p, x, y); break;
      case 5: odd_radix(p, 5, x, y); break;
      default: odd_radix(p, radix, x, y);
    }
    p.run *= radix;
    x = y;
  }
  if (x != line) memcpy(line, x, (size_t)dft->length * sizeof *line);
}

static void convolve(const stk_dft *dft, stk_pair *line) {
  stk_pair *work = dft->spare;
  int64_t n = dft->length, size = dft->padded->length;
  for (int64_t k = 0; k < size; k++)
    work[k] = k < n ? stk_pair_product(line[k], dft->chirp[k]) : (stk_pair){0, 0};
  stk_dft_run(dft->padded, work, false);
  for (int64_t k = 0; k < size; k++) work[k] = stk_pair_product(work[k], dft->filter[k]);
  stk_dft_run(dft->padded, work, true);
  for (int64_t k = 0; k < n; k++) line[k] = stk_pair_product(work[k], dft->chirp[k]);
}

static void conjugate(stk_pair *line, int64_t length) {
  for (int64_t k = 0; k < length; k++) line[k] = stk_pair_conjugate(line[k]);
}

void stk_dft_run(const stk_dft *dft, stk_pair *line, bool inverse) {
  if (inverse) conjugate(line, dft->length);
  (dft->padded ? convolve : run_passes)(dft, line);
  if (inverse) conjugate(line, dft->length);
}
