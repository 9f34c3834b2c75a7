/* The float32 transcendentals, within 3 units in the last place. They are written once, for the
 * vector kernels and for machine code, over a few operations that the includer defines first:
 *
 *   real, truth, MATH    a value, a condition, and what starts each definition
 *   maker                what every operation is handed first; machine code is appended to it
 *   number, pattern      a constant, by its value or by its bits
 *   plus, minus, times, over, fused (a * b + c), at_least, at_most (which keep a NaN)
 *   below, equal, pick (condition ? a : b)
 *   bits_and, bits_or, bits_xor, bits_plus, bits_minus, bits_left, bits_right, bits_right_signed
 *   from_integer         the bits as an int32, converted
 *
 * Each polynomial is a minimax fit, lowest power first, whose own error is below a quarter of a
 * unit in the last place. */
#ifndef STK_KERNELS_TRANSCENDENTALS_H
#define STK_KERNELS_TRANSCENDENTALS_H

#include <math.h>

#include "base/util.h"

#define LOG2_E 1.44269504F
#define LN2 0.693147182F
#define LN2_HIGH 0.693359375F /* short enough that its product with an exponent is exact */
#define LN2_LOW (-2.12194440e-4F)
#define ROUNDER 0x1.8p23F /* a sum with it holds the nearest integer in its low bits */
#define ROUNDER_BITS 0x4b400000U
#define FLOAT_SIGN 0x80000000U

MATH real horner(maker *c, real x, const float *terms, int count) {
  real sum = number(c, terms[count - 1]);
  _Pragma("GCC unroll 16") for (int i = count - 2; i >= 0; i--) sum =
      fused(c, sum, x, number(c, terms[i]));
  return sum;
}
#define POLYNOMIAL(c, x, terms) horner(c, x, terms, (int)STK_COUNT_OF(terms))

MATH real size_of(maker *c, real x) { return bits_and(c, x, pattern(c, ~FLOAT_SIGN)); }

/* `size` is not negative. */
MATH real signed_as(maker *c, real size, real x) {
  return bits_or(c, size, bits_and(c, x, pattern(c, FLOAT_SIGN)));
}

/* Keeps the sign of a zero. */
MATH real unless_zero(maker *c, real x, real y) { return pick(c, equal(c, x, number(c, 0)), x, y); }

/* ---- Exponentials ---- */

/* A result is (1 + fraction) * first * second. Two powers of two reach further than one can. */
typedef struct {
  real fraction, first, second;
} exp_parts;

/* Of 2^n * exp(r), for |r| <= log(2) / 2. `shifted` is n + ROUNDER. */
MATH exp_parts exp_of_rest(maker *c, real shifted, real r) {
  static const float terms[] = {0.5F, 0.16666542F, 0.0416662805F, 0.00836665928F,
                                0.00139465788F}; /* (exp(r) - 1 - r) / r^2 */
  real biased = bits_minus(c, shifted, pattern(c, ROUNDER_BITS - 2 * 127));
  real half = bits_right(c, biased, 1);
  real first = bits_left(c, half, 23), second = bits_left(c, bits_minus(c, biased, half), 23);
  real square = times(c, r, r);
  return (exp_parts){fused(c, POLYNOMIAL(c, r, terms), square, r), first, second};
}

MATH exp_parts split_exp(maker *c, real x) {
  x = at_most(c, at_least(c, x, -104), 89); /* beyond which the result is 0 or infinite */
  real shifted = fused(c, x, number(c, LOG2_E), number(c, ROUNDER));
  real n = minus(c, shifted, number(c, ROUNDER));
  real r = fused(c, n, number(c, -LN2_HIGH), x);
  return exp_of_rest(c, shifted, fused(c, n, number(c, -LN2_LOW), r));
}

MATH real join_exp(maker *c, exp_parts parts) {
  return times(c, fused(c, parts.fraction, parts.first, parts.first), parts.second);
}

MATH real approximate_exp(maker *c, real x) { return join_exp(c, split_exp(c, x)); }

MATH real approximate_exp2(maker *c, real x) {
  x = at_most(c, at_least(c, x, -151), 129);
  real shifted = plus(c, x, number(c, ROUNDER));
  real rest = minus(c, x, minus(c, shifted, number(c, ROUNDER)));
  return join_exp(c, exp_of_rest(c, shifted, times(c, rest, number(c, LN2))));
}

MATH real approximate_expm1(maker *c, real x) {
  exp_parts parts = split_exp(c, x);
  real scale = times(c, parts.first, parts.second);
  real near = fused(c, parts.fraction, scale, minus(c, scale, number(c, 1)));
  real far = join_exp(c, parts);
  return unless_zero(c, x, pick(c, below(c, x, number(c, 20)), near, far));
}

MATH real approximate_logistic(maker *c, real x) {
  real decay = approximate_exp(c, bits_xor(c, x, pattern(c, FLOAT_SIGN)));
  return over(c, number(c, 1), plus(c, decay, number(c, 1)));
}

/* Loses the relative accuracy of small results. */
MATH real rough_tanh(maker *c, real x) {
  real size = size_of(c, x);
  real growth = plus(c, approximate_exp(c, plus(c, size, size)), number(c, 1));
  return signed_as(c, plus(c, over(c, number(c, -2), growth), number(c, 1)), x);
}

MATH real approximate_tanh(maker *c, real x) {
  static const float terms[] = {-0.333332837F, 0.133314908F, -0.0537434965F, 0.0206505787F,
                                -0.00571703678F}; /* (tanh(x) / x - 1) / x^2 in x^2 */
  real far = rough_tanh(c, x), square = times(c, x, x);
  real near = times(c, x, fused(c, square, POLYNOMIAL(c, square, terms), number(c, 1)));
  return pick(c, below(c, square, number(c, 0.625F * 0.625F)), near, far);
}

MATH real approximate_erf(maker *c, real x) {
  static const float near_terms[] = {0.128379166F,   -0.37612626F,   0.112836003F,
                                     -0.0268544443F, 0.00518953521F, -0.000802084105F,
                                     7.8891193e-05F}; /* erf(x) / x - 1 in x^2, up to 1 */
  static const float far_terms[] = {
      -1.84960556F,   -2.63896561F,    -0.843135357F,  -0.0414245799F,
      0.00974940229F, -0.00171366252F, 0.000154241745F}; /* log(erfc(1 + x)), up to 3 */
  real size = size_of(c, x), square = times(c, x, x);
  real near = fused(c, POLYNOMIAL(c, square, near_terms), size, size);
  real beyond = minus(c, at_most(c, size, 4), number(c, 1));
  real far = minus(c, number(c, 1), approximate_exp(c, POLYNOMIAL(c, beyond, far_terms)));
  return signed_as(c, pick(c, below(c, size, number(c, 1)), near, far), x);
}

/* ---- Logarithms, of numbers that are not subnormal: programs read those as zero ---- */

/* x = 2^n * (1 + f), where sqrt(1/2) <= 1 + f < sqrt(2), and log(1 + f) = f + square * bend. */
typedef struct {
  real n, f, square, bend;
} log_parts;

MATH log_parts split_log(maker *c, real x) {
  static const float terms[] = {0.333333164F, -0.250008106F, 0.200022861F, -0.166245535F,
                                0.141811967F, -0.131287679F, 0.128816217F, -0.0785954595F};
  real root = pattern(c, 0x3f3504f3), bits = bits_minus(c, x, root);
  real n = from_integer(c, bits_right_signed(c, bits, 23));
  real f = minus(c, bits_plus(c, bits_and(c, bits, pattern(c, 0x7fffff)), root), number(c, 1));
  real bend = fused(c, POLYNOMIAL(c, f, terms), f, number(c, -0.5F));
  return (log_parts){n, f, times(c, f, f), bend};
}

MATH real with_log_limits(maker *c, real x, real y) {
  y = pick(c, below(c, x, number(c, INFINITY)), y, x);
  y = pick(c, equal(c, x, number(c, 0)), number(c, -INFINITY), y);
  return pick(c, below(c, x, number(c, 0)), number(c, NAN), y);
}

MATH real approximate_log(maker *c, real x) {
  log_parts p = split_log(c, x);
  real y = fused(c, p.bend, p.square, times(c, p.n, number(c, LN2_LOW)));
  return with_log_limits(c, x, fused(c, p.n, number(c, LN2_HIGH), plus(c, y, p.f)));
}

MATH real approximate_log2(maker *c, real x) {
  log_parts p = split_log(c, x);
  return with_log_limits(c, x, fused(c, fused(c, p.bend, p.square, p.f), number(c, LOG2_E), p.n));
}

MATH real approximate_log1p(maker *c, real x) {
  real sum = plus(c, x, number(c, 1));
  real lost = over(c, minus(c, x, minus(c, sum, number(c, 1))), sum); /* to the sum's rounding */
  lost = pick(c, below(c, size_of(c, lost), number(c, 1)), lost, number(c, 0));
  return unless_zero(c, x, plus(c, approximate_log(c, sum), lost));
}

/* ---- Sine and cosine ---- */

/* Beyond this, taking out multiples of pi loses digits. */
#define SINE_LIMIT 65536.0F

/* x - turns * pi */
MATH real without_turns(maker *c, real x, real turns) {
#ifdef FUSED_ROUNDS_TWICE
  (void)c;
  return (float)((double)x - turns * 0x1.921fb544p1 - turns * 0x1.0b4611a626331p-33);
#else
  x = fused(c, turns, number(c, -0x1.921fb4p1F), x);
  x = fused(c, turns, number(c, -0x1.4442dp-23F), x);
  return fused(c, turns, number(c, -0x1.84698ap-47F), x);
#endif
}

MATH real approximate_sine(maker *c, real x, bool cosine) {
  static const float terms[] = {-0.166666672F, 0.00833333097F, -0.000198408801F, 2.75258617e-06F,
                                -2.38953284e-08F}; /* (sin(r) / r - 1) / r^2 in r^2 */
  real scale = number(c, (float)M_1_PI);
  real shifted = cosine ? plus(c, fused(c, x, scale, number(c, 0.5F)), number(c, ROUNDER))
                        : fused(c, x, scale, number(c, ROUNDER));
  real turns = minus(c, shifted, number(c, ROUNDER));
  real r = without_turns(c, x, cosine ? minus(c, turns, number(c, 0.5F)) : turns);
  real square = times(c, r, r);
  real y = times(c, r, fused(c, POLYNOMIAL(c, square, terms), square, number(c, 1)));
  return bits_xor(c, y, bits_left(c, shifted, 31));
}

#endif
