/* The float64 transcendentals, within 2 units in the last place, without branches or calls so that
 * loops over them vectorise. The polynomials are Taylor series, lowest power first, and nothing
 * counts on a multiply and an add being fused. Subnormals are read as zero, as in a program. */
#ifndef STK_KERNELS_ISA_DOUBLE_MATH_H
#define STK_KERNELS_ISA_DOUBLE_MATH_H

#include <math.h>

#include "base/util.h"
#include "kernels/isa/isa.h"

#define WIDE_ROUNDER 0x1.8p52 /* a sum with it holds the nearest integer in its low bits */
#define WIDE_LN2_HIGH                                                        \
  0x1.62e42feep-1 /* short enough that its product with an exponent is exact \
                   */
#define WIDE_LN2_LOW 0x1.a39ef35793c76p-33
#define WIDE_SINE_LIMIT 0x1p20 /* beyond this, taking out multiples of pi loses digits */

INLINE u64 wide_bits(double x) {
  u64 bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

INLINE double wide_from_bits(u64 bits) {
  double x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

INLINE double multiply_add(double a, double b, double c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return __builtin_fma(a, b, c);
#else
  return a * b + c;
#endif
}

INLINE double series(double x, const double *terms, int count) {
  double sum = terms[count - 1];
  UNROLL for (int i = count - 2; i >= 0; i--) sum = multiply_add(sum, x, terms[i]);
  return sum;
}

/* Keeps a NaN. */
INLINE double within(double x, double limit) {
  x = x < -limit ? -limit : x;
  return x > limit ? limit : x;
}

/* ---- Exponentials ---- */

/* A result is (1 + fraction) * first * second. Two powers of two reach further than one can. */
typedef struct {
  double fraction, first, second;
} wide_exp_parts;

/* Of 2^n * exp(r), for |r| <= log(2) / 2. `shifted` is n + WIDE_ROUNDER. A result that will be
 * rounded to float32 needs fewer terms. */
INLINE wide_exp_parts wide_exp_of_rest(double shifted, double r, bool for_float) {
  static const double terms[] = {1. / 2,       1. / 6,        1. / 24,        1. / 120,
                                 1. / 720,     1. / 5040,     1. / 40320,     1. / 362880,
                                 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
  u64 biased = wide_bits(shifted) - (wide_bits(WIDE_ROUNDER) - 2046), half = biased >> 1;
  double bend = for_float ? series(r, terms, 7) : series(r, terms, STK_COUNT_OF(terms));
  return (wide_exp_parts){multiply_add(bend, r * r, r), wide_from_bits(half << 52),
                          wide_from_bits((biased - half) << 52)};
}

INLINE wide_exp_parts wide_split_exp(double x, bool for_float) {
  x = within(x, 750);
  double shifted = multiply_add(x, M_LOG2E, WIDE_ROUNDER), n = shifted - WIDE_ROUNDER;
  double r = multiply_add(n, -WIDE_LN2_LOW, multiply_add(n, -WIDE_LN2_HIGH, x));
  return wide_exp_of_rest(shifted, r, for_float);
}

INLINE double wide_join_exp(wide_exp_parts p) {
  return multiply_add(p.fraction, p.first, p.first) * p.second;
}

INLINE double wide_exp(double x) { return wide_join_exp(wide_split_exp(x, false)); }

INLINE double wide_exp2(double x) {
  x = within(x, 1080);
  double shifted = x + WIDE_ROUNDER;
  return wide_join_exp(wide_exp_of_rest(shifted, (x - (shifted - WIDE_ROUNDER)) * M_LN2, false));
}

INLINE double wide_expm1(double x) {
  wide_exp_parts p = wide_split_exp(x, false);
  double scale = p.first * p.second, far = wide_join_exp(p);
  double near = multiply_add(p.fraction, scale, scale - 1);
  return x == 0 ? x : x < 40 ? near : far;
}

/* Near zero, ten levels of Lambert's continued fraction. Both forms share one division. */
INLINE double wide_tanh(double x) {
  static const double above[] = {218243025, 16081065, 289575, 1430, 1};
  static const double below[] = {654729075, 310134825, 18918900, 315315, 1485, 1};
  double size = fabs(x), square = x * x;
  double growth = wide_exp(size + size) + 1;
  double top = size * square * series(square, above, STK_COUNT_OF(above));
  double bottom = series(square, below, STK_COUNT_OF(below));
  bool near = size < 0.75;
  return copysign((near ? size : 1) - (near ? top : 2) / (near ? bottom : growth), x);
}

/* ---- Logarithms ---- */

/* x = 2^n * (1 + f), where sqrt(1/2) <= 1 + f < sqrt(2), and log(1 + f) = f - dip. */
typedef struct {
  double n, f, dip;
} wide_log_parts;

/* With s = f / (2 + f), the logarithm is 2 atanh(s), and 2 s = f - s f. */
INLINE wide_log_parts wide_split_log(double x, bool for_float) {
  static const double terms[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
  u64 root = wide_bits(M_SQRT1_2), bits = wide_bits(x) + (wide_bits(1) - root);
  double n = wide_from_bits(wide_bits(WIDE_ROUNDER) + (bits >> 52)) - (WIDE_ROUNDER + 1023);
  double f = wide_from_bits((bits & UINT64_MAX >> 12) + root) - 1;
  double s = f / (2 + f), square = s * s;
  double bend = for_float ? series(square, terms, 6) : series(square, terms, STK_COUNT_OF(terms));
  return (wide_log_parts){n, f, s * multiply_add(-square, bend, f)};
}

INLINE double wide_log_limits(double x, double y) {
  y = x < INFINITY ? y : x;
  y = x == 0 ? -INFINITY : y;
  return x < 0 ? NAN : y;
}

/* log(x) + little */
INLINE double wide_log_plus(double x, double little, bool for_float) {
  wide_log_parts p = wide_split_log(x, for_float);
  double rest = p.f - (p.dip - multiply_add(p.n, WIDE_LN2_LOW, little));
  return wide_log_limits(x, multiply_add(p.n, WIDE_LN2_HIGH, rest));
}

INLINE double wide_log2(double x) {
  wide_log_parts p = wide_split_log(x, false);
  return wide_log_limits(x, multiply_add(p.f - p.dip, M_LOG2E, p.n));
}

INLINE double wide_log1p(double x) {
  double sum = x + 1, y = wide_log_plus(sum, (x - (sum - 1)) / sum, false);
  return x == 0 ? x : y;
}

/* ---- Sine and cosine, up to WIDE_SINE_LIMIT ---- */

/* x = quarters * pi / 2 + r, with the sine and cosine of r. */
typedef struct {
  u64 quarters;
  double sine, cosine;
} wide_angle;

INLINE wide_angle wide_split_angle(double x) {
  static const double odd[] = {
      -1. / 6,        1. / 120,        -1. / 5040,          1. / 362880,
      -1. / 39916800, 1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000};
  static const double even[] = {
      1. / 24,        -1. / 720,         1. / 40320,         -1. / 3628800,
      1. / 479001600, -1. / 87178291200, 1. / 20922789888000};
  double shifted = multiply_add(x, M_2_PI, WIDE_ROUNDER), n = shifted - WIDE_ROUNDER;
  /* The first three pieces of pi / 2 are short, so their products are exact. */
  double second = n * 0x1.0b4611a6p-34, third = n * 0x1.3198a2ep-69;
  double rough = x - n * 0x1.921fb544p0, closer = rough - second, r = closer - third;
  double lost = (rough - closer - second) + (closer - r - third);
  lost = multiply_add(n, -0x1.b839a252049c1p-104, lost);
  double square = r * r;
  double sine = r + multiply_add(r * square, series(square, odd, STK_COUNT_OF(odd)), lost);
  double fall = multiply_add(square, series(square, even, STK_COUNT_OF(even)), -0.5);
  return (wide_angle){wide_bits(shifted), x == 0 ? x : sine,
                      1 + multiply_add(square, fall, -(r * lost))};
}

INLINE double wide_sine(double x, bool cosine) {
  wide_angle angle = wide_split_angle(x);
  u64 quarters = angle.quarters + cosine, odd = 0 - (quarters & 1);
  u64 size = (wide_bits(angle.cosine) & odd) | (wide_bits(angle.sine) & ~odd);
  return wide_from_bits(size ^ quarters >> 1 << 63);
}

/* ---- Functions of float32 that need the spare digits of float64 ---- */

INLINE double float_tangent(double x) {
  wide_angle angle = wide_split_angle(x);
  bool odd = wide_from_bits(angle.quarters << 63 | wide_bits(1)) < 0;
  return (odd ? -angle.cosine : angle.sine) / (odd ? angle.sine : angle.cosine);
}

/* |x| to the power of y. */
INLINE double float_power_of_size(double x, double y) {
  return wide_join_exp(wide_split_exp(y * wide_log_plus(fabs(x), 0, true), true));
}

INLINE float float_power(float x, float y) {
  float size = (float)float_power_of_size(x, y);
  size = ((y == 0) | (fabsf(x) == 1 && y == y) | (x == 1)) ? 1 : size;
  bool whole = floorf(y) == y, odd = whole & (floorf(y / 2) * 2 != y);
  float power = odd ? copysignf(size, x) : size;
  return ((x < 0) & (x > -INFINITY) & !whole) ? NAN : power;
}

/* The lesser size over the greater, turned back by pi / 4 if that brings it nearer to zero. */
INLINE float float_atan2(float rise, float run) {
  static const double terms[] = {1,        -1. / 3, 1. / 5,   -1. / 7, 1. / 9,
                                 -1. / 11, 1. / 13, -1. / 15, 1. / 17, -1. / 19};
  double y = fabs((double)rise), x = fabs((double)run);
  double low = y < x ? y : x, high = y < x ? x : y;
  bool turned = low > high * (M_SQRT2 - 1);
  double t = (turned ? low - high : low) / (turned ? low + high : high);
  double angle = multiply_add(t, series(t * t, terms, STK_COUNT_OF(terms)), turned ? M_PI_4 : 0);
  angle = low == INFINITY && high == INFINITY ? M_PI_4 : angle;
  angle = low == 0 && high == 0 ? 0 : angle;
  angle = y > x ? M_PI_2 - angle : angle;
  angle = copysign(1, (double)run) < 0 ? M_PI - angle : angle;
  return copysignf((float)angle, rise);
}

/* Exact while the quotient is below 2^29. */
INLINE float float_remainder(float x, float y) {
  double quotient = trunc((double)x / y);
  return copysignf((float)multiply_add(-quotient, y, x), x);
}

#endif
