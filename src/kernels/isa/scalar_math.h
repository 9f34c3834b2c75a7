/* Arithmetic on one element, without branches or calls, so that loops over it vectorise. The
 * float32 transcendentals are within 3 units in the last place. */
#ifndef STK_KERNELS_ISA_SCALAR_MATH_H
#define STK_KERNELS_ISA_SCALAR_MATH_H

#include <math.h>

#include "base/util.h"
#include "kernels/approximations.h"
#include "kernels/isa/isa.h"

/* A NaN wins, and +0 is greater than -0. */
#define DEFINE_EXTREMES(type, bits_type)                     \
  INLINE type extreme_##type(type a, type b, bool greater) { \
    union {                                                  \
      type value;                                            \
      bits_type bits;                                        \
    } x = {a}, y = {b}, tie;                                 \
    tie.bits = greater ? x.bits & y.bits : x.bits | y.bits;  \
    type chosen = (greater ? a > b : a < b) ? a : b;         \
    chosen = a == b ? tie.value : chosen;                    \
    return isnan(a) ? a : chosen;                            \
  }
DEFINE_EXTREMES(f32, u32)
DEFINE_EXTREMES(f64, u64)

INLINE float horner(float x, const float *terms, int count) {
  float sum = terms[count - 1];
  UNROLL for (int i = count - 2; i >= 0; i--) sum = sum * x + terms[i];
  return sum;
}
#define POLYNOMIAL(x, terms) horner(x, terms, (int)STK_COUNT_OF(terms))

/* exp(x) = (1 + fraction) * first * second. Two powers of two reach further than one can. */
typedef struct {
  float fraction, first, second;
} exp_parts;

INLINE exp_parts split_exp(float x) {
  const float rounder = 0x1.8p23F; /* a sum with it holds the nearest integer in its low bits */
  x = x < STK_EXP_LOWEST ? STK_EXP_LOWEST : x;
  x = x > STK_EXP_HIGHEST ? STK_EXP_HIGHEST : x;
  float shifted = x * STK_LOG2_E + rounder;
  float n = shifted - rounder;
  float r = x - n * STK_LN2_HIGH - n * STK_LN2_LOW;
  u32 biased = stk_f32_bits(shifted) - stk_f32_bits(rounder) + 2 * 127;
  return (exp_parts){r * r * POLYNOMIAL(r, stk_exp_terms) + r, stk_f32_from_bits(biased >> 1 << 23),
                     stk_f32_from_bits((biased - (biased >> 1)) << 23)};
}

INLINE float approximate_exp(float x) {
  exp_parts parts = split_exp(x);
  return (parts.fraction + 1) * parts.first * parts.second;
}

INLINE float approximate_expm1(float x) {
  exp_parts parts = split_exp(x);
  float scale = parts.first * parts.second;
  float near = parts.fraction * scale + (scale - 1);
  float far = (parts.fraction + 1) * parts.first * parts.second;
  float y = x > 20 ? far : near;
  return x == 0 ? x : y;
}

INLINE float approximate_log(float x) {
  const u32 sqrt_half = 0x3f3504f3;
  bool subnormal = x < 0x1p-126F;
  u32 bits = stk_f32_bits(subnormal ? x * 0x1p23F : x) - sqrt_half;
  float n = (float)((i32)bits >> 23) - (subnormal ? 23.0F : 0.0F);
  float f = stk_f32_from_bits((bits & 0x7fffff) + sqrt_half) - 1;
  float y = f * f * (f * POLYNOMIAL(f, stk_log_terms) - 0.5F) + n * STK_LN2_LOW;
  y = y + f + n * STK_LN2_HIGH;
  y = x < INFINITY ? y : x;
  y = x == 0 ? -INFINITY : y;
  return x < 0 ? NAN : y;
}

INLINE float approximate_log1p(float x) {
  float sum = 1 + x;
  float lost = (x - (sum - 1)) / sum; /* what rounding took from the sum */
  lost = fabsf(lost) < 1 ? lost : 0;
  float y = approximate_log(sum) + lost;
  return x == 0 ? x : y;
}

INLINE float approximate_tanh(float x) {
  float size = fabsf(x);
  float near = size * (x * x * POLYNOMIAL(x * x, stk_tanh_terms)) + size;
  float far = 1 - 2 / (approximate_exp(2 * size) + 1);
  return copysignf(size < STK_TANH_SMALL ? near : far, x);
}

INLINE float approximate_erf(float x) {
  float size = fabsf(x);
  float near = size * POLYNOMIAL(x * x, stk_erf_terms) + size;
  float far = 1 - approximate_exp(POLYNOMIAL((size > 4 ? 4 : size) - 1, stk_erfc_terms));
  return copysignf(size < 1 ? near : far, x);
}

/* sin(x + phase * pi), for a phase of 0 or 1/2 */
INLINE float approximate_sine(float x, float phase) {
  const float rounder = 0x1.8p23F;
  float shifted = x * (float)M_1_PI + phase + rounder;
  float turns = shifted - rounder - phase;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  float r = x;
  UNROLL for (size_t i = 0; i < STK_COUNT_OF(stk_pi_parts); i++) r =
      fmaf(turns, -stk_pi_parts[i], r);
#else
  float r = (float)((double)x - turns * 0x1.921fb544p1 - turns * 0x1.0b4611a626331p-33);
#endif
  float y = r * (1 + r * r * POLYNOMIAL(r * r, stk_sine_terms));
  return stk_f32_from_bits(stk_f32_bits(y) ^ stk_f32_bits(shifted) << 31);
}

#endif
