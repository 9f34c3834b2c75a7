/* The transcendentals on one float, without branches or calls, so that loops over them vectorise.
 */
#ifndef STK_KERNELS_ISA_FLOAT_MATH_H
#define STK_KERNELS_ISA_FLOAT_MATH_H

#include "kernels/isa/isa.h"

typedef float real;
typedef bool truth;
typedef void maker;
#define MATH INLINE

#if !defined(__FMA__) && !defined(__ARM_FEATURE_FMA)
#define FUSED_ROUNDS_TWICE
#define fused(c, a, b, addend) ((a) * (b) + (addend))
#else
#define fused(c, a, b, addend) __builtin_fmaf(a, b, addend)
#endif

#define OPERATION(type, name, expression, ...) \
  MATH type name(maker *c __attribute__((unused)), __VA_ARGS__) { return expression; }
#define ON_BITS(name, expression, ...) \
  OPERATION(real, name, stk_f32_from_bits(expression), __VA_ARGS__)

OPERATION(real, number, value, float value)
OPERATION(real, plus, a + b, real a, real b)
OPERATION(real, minus, a - b, real a, real b)
OPERATION(real, times, (a * b), real a, real b)
OPERATION(real, over, a / b, real a, real b)
OPERATION(real, at_least, x < limit ? limit : x, real x, float limit)
OPERATION(real, at_most, x > limit ? limit : x, real x, float limit)
OPERATION(truth, below, a < b, real a, real b)
OPERATION(truth, equal, a == b, real a, real b)
OPERATION(real, pick, condition ? a : b, truth condition, real a, real b)
OPERATION(real, from_integer, (float)(i32)stk_f32_bits(a), real a)
ON_BITS(pattern, bits, u32 bits)
ON_BITS(bits_and, stk_f32_bits(a) & stk_f32_bits(b), real a, real b)
ON_BITS(bits_or, stk_f32_bits(a) | stk_f32_bits(b), real a, real b)
ON_BITS(bits_xor, stk_f32_bits(a) ^ stk_f32_bits(b), real a, real b)
ON_BITS(bits_plus, stk_f32_bits(a) + stk_f32_bits(b), real a, real b)
ON_BITS(bits_minus, stk_f32_bits(a) - stk_f32_bits(b), real a, real b)
ON_BITS(bits_left, stk_f32_bits(a) << places, real a, int places)
ON_BITS(bits_right, stk_f32_bits(a) >> places, real a, int places)
ON_BITS(bits_right_signed, (u32)((i32)stk_f32_bits(a) >> places), real a, int places)

#include "kernels/transcendentals.h"

#endif
