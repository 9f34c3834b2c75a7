/* The transforms of Winograd's F(2x2, 3x3), a vector of channels at a time. */
#include "base/util.h"
#include "kernels/isa/vector.h"

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

INLINE floats load(const float *from, const int64_t count) {
  return (floats)(count == WORD_LANES ? load_words(from) : load_first_words(from, count));
}

INLINE void store(float *to, floats value, const int64_t count) {
  if (count == WORD_LANES)
    store_words(to, (words)value);
  else
    store_first_words(to, (words)value, count);
}

/* Calls transform(..., channel, count) for each vector of channels. */
#define FOR_CHANNELS(channels, transform, ...)                        \
  do {                                                                \
    int64_t at = 0;                                                   \
    for (; at + WORD_LANES <= (channels); at += WORD_LANES)           \
      transform(__VA_ARGS__, at, WORD_LANES);                         \
    if (at < (channels)) transform(__VA_ARGS__, at, (channels) - at); \
  } while (0)

INLINE void spread_input(float *const upper[4], float *const lower[4], float sign, float *terms,
                         int64_t plane, int64_t at, const int64_t count) {
  floats x[4];
  UNROLL for (int j = 0; j < 4; j++) x[j] =
      load(upper[j] + at, count) + sign * load(lower[j] + at, count);
  store(terms + at, x[0] - x[2], WORD_LANES);
  store(terms + at + plane, x[1] + x[2], WORD_LANES);
  store(terms + at + 2 * plane, x[2] - x[1], WORD_LANES);
  store(terms + at + 3 * plane, x[1] - x[3], WORD_LANES);
}

static void from_inputs(stk_patches p, int row) {
  static const int64_t upper_rows[] = {0, 1, 2, 1}, lower_rows[] = {2, 2, 1, 3};
  float sign = row == 1 ? 1 : -1;
  for (int64_t t = 0; t < p.count; t++, p.pixels += 16, p.terms += p.step) {
    float *upper[4], *lower[4];
    UNROLL for (int j = 0; j < 4; j++) {
      upper[j] = p.pixels[4 * upper_rows[row] + j];
      lower[j] = p.pixels[4 * lower_rows[row] + j];
    }
    FOR_CHANNELS(p.channels, spread_input, upper, lower, sign, p.terms, p.plane);
  }
}

INLINE void spread_gradient(float *const pixels[4], int row, float *terms, int64_t plane,
                            int64_t at, const int64_t count) {
  floats x[2];
  UNROLL for (int j = 0; j < 2; j++) {
    floats upper = load(pixels[j] + at, count), lower = load(pixels[2 + j] + at, count);
    x[j] = row == 0 ? upper : row == 1 ? upper + lower : row == 2 ? upper - lower : -lower;
  }
  store(terms + at, x[0], WORD_LANES);
  store(terms + at + plane, x[0] + x[1], WORD_LANES);
  store(terms + at + 2 * plane, x[0] - x[1], WORD_LANES);
  store(terms + at + 3 * plane, -x[1], WORD_LANES);
}

static void from_gradients(stk_patches p, int row) {
  for (int64_t t = 0; t < p.count; t++, p.pixels += 4, p.terms += p.step) {
    float *const pixels[] = {p.pixels[0], p.pixels[1], p.pixels[2], p.pixels[3]};
    FOR_CHANNELS(p.channels, spread_gradient, pixels, row, p.terms, p.plane);
  }
}

INLINE void collect_outputs(float *const pixels[4], const float *terms, int64_t plane, int64_t at,
                            const int64_t count) {
  floats sums[2][4];
  UNROLL for (int64_t j = 0; j < 4; j++) {
    floats m[4];
    UNROLL for (int64_t i = 0; i < 4; i++) m[i] = load(terms + (4 * i + j) * plane + at, count);
    sums[0][j] = m[0] + (m[1] + m[2]);
    sums[1][j] = (m[1] - m[2]) - m[3];
  }
  UNROLL for (int64_t i = 0; i < 2; i++) {
    store(pixels[2 * i] + at, sums[i][0] + (sums[i][1] + sums[i][2]), count);
    store(pixels[2 * i + 1] + at, (sums[i][1] - sums[i][2]) - sums[i][3], count);
  }
}

static void to_outputs(stk_patches p, int64_t first_channel) {
  for (int64_t t = 0; t < p.count; t++, p.pixels += 4, p.terms += p.step) {
    float *pixels[4];
    UNROLL for (int i = 0; i < 4; i++) pixels[i] = p.pixels[i] + first_channel;
    FOR_CHANNELS(p.channels, collect_outputs, pixels, p.terms, p.plane);
  }
}

/* A number less itself is +0 if it is finite, and otherwise a NaN. */
static bool are_finite(const float *x, int64_t count) {
  words seen = {0};
  int64_t at = 0;
  for (; at + WORD_LANES <= count; at += WORD_LANES) {
    floats some = load(x + at, WORD_LANES);
    seen |= (words)(some - some); /* NOLINT(misc-redundant-expression) */
  }
  floats rest = load(x + at, count - at);
  seen |= (words)(rest - rest); /* NOLINT(misc-redundant-expression) */
  u32 any = 0;
  for (int i = 0; i < WORD_LANES; i++) any |= seen[i];
  return !any;
}

const stk_winograd_kernels PER_ISA(stk_winograd) = {from_inputs, from_gradients, to_outputs,
                                                    are_finite};
