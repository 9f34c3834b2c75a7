/* Elementwise arithmetic, with XLA's results for overflow, division by zero and long shifts. */
#include <tgmath.h>

#include "kernels/isa/double_math.h"
#include "kernels/isa/extremes.h"
#include "kernels/isa/float_math.h"

#define BELOW_HALF(t) (t)(sizeof(t) == 4 ? 0.5 - 0x1p-25 : 0.5 - 0x1p-54)

#define FLOAT_KERNELS(t)                                                    \
  BINARY_KERNEL(add_##t, t, t, a + b)                                       \
  BINARY_KERNEL(subtract_##t, t, t, a - b)                                  \
  BINARY_KERNEL(multiply_##t, t, t, (a * b))                                \
  BINARY_KERNEL(divide_##t, t, t, a / b)                                    \
  BINARY_KERNEL(maximum_##t, t, t, extreme_##t(a, b, true))                 \
  BINARY_KERNEL(minimum_##t, t, t, extreme_##t(a, b, false))                \
  UNARY_KERNEL(negate_##t, t, t, -a)                                        \
  UNARY_KERNEL(abs_##t, t, t, fabs(a))                                      \
  UNARY_KERNEL(sign_##t, t, t, a > 0 ? 1 : a < 0 ? -1 : a)                  \
  UNARY_KERNEL(floor_##t, t, t, floor(a))                                   \
  UNARY_KERNEL(ceil_##t, t, t, ceil(a))                                     \
  UNARY_KERNEL(round_even_##t, t, t, nearbyint(a))                          \
  UNARY_KERNEL(round_away_##t, t, t, trunc(a + copysign(BELOW_HALF(t), a))) \
  UNARY_KERNEL(sqrt_##t, t, t, sqrt(a))                                     \
  UNARY_KERNEL(rsqrt_##t, t, t, 1 / sqrt(a))                                \
  UNARY_KERNEL(is_finite_##t, t, u8, fabs(a) < (t)INFINITY)
FLOAT_KERNELS(f32)
FLOAT_KERNELS(f64)

#define FMA_KERNEL(t)                                                                        \
  static void fma_##t(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                              \
      ((t *)ys)[i] = fma(((const t *)as)[i], ((const t *)bs)[i], ((const t *)cs)[i]);        \
    }                                                                                        \
  }
FMA_KERNEL(f32)
FMA_KERNEL(f64)

UNARY_KERNEL(exp_f32, f32, f32, approximate_exp(NULL, a))
UNARY_KERNEL(exp2_f32, f32, f32, approximate_exp2(NULL, a))
UNARY_KERNEL(expm1_f32, f32, f32, approximate_expm1(NULL, a))
UNARY_KERNEL(log_f32, f32, f32, approximate_log(NULL, a))
UNARY_KERNEL(log2_f32, f32, f32, approximate_log2(NULL, a))
UNARY_KERNEL(log1p_f32, f32, f32, approximate_log1p(NULL, a))
UNARY_KERNEL(tanh_f32, f32, f32, approximate_tanh(NULL, a))
UNARY_KERNEL(logistic_f32, f32, f32, approximate_logistic(NULL, a))
UNARY_KERNEL(erf_f32, f32, f32, approximate_erf(NULL, a))
BINARY_KERNEL(power_f32, f32, f32, float_power(a, b))
BINARY_KERNEL(atan2_f32, f32, f32, float_atan2(a, b))
UNARY_KERNEL(cbrt_f32, f32, f32, copysign(float_power_of_size(a, 1. / 3), (double)a))

UNARY_KERNEL(exp_f64, f64, f64, wide_exp(a))
UNARY_KERNEL(exp2_f64, f64, f64, wide_exp2(a))
UNARY_KERNEL(expm1_f64, f64, f64, wide_expm1(a))
UNARY_KERNEL(log_f64, f64, f64, wide_log_plus(a, 0, false))
UNARY_KERNEL(log2_f64, f64, f64, wide_log2(a))
UNARY_KERNEL(log1p_f64, f64, f64, wide_log1p(a))
UNARY_KERNEL(tanh_f64, f64, f64, wide_tanh(a))
UNARY_KERNEL(logistic_f64, f64, f64, 1 / (1 + wide_exp(-a)))
UNARY_KERNEL(erf_f64, f64, f64, erf(a))
UNARY_KERNEL(tan_f64, f64, f64, tan(a))
UNARY_KERNEL(cbrt_f64, f64, f64, cbrt(a))
BINARY_KERNEL(power_f64, f64, f64, pow(a, b))
BINARY_KERNEL(atan2_f64, f64, f64, atan2(a, b))
BINARY_KERNEL(remainder_f64, f64, f64, fmod(a, b))

/* A kernel that leaves its rare elements to the C library. An element's result must not depend on
 * its neighbours, so the others keep the usual form. `second` is bs, or as if there is one operand.
 */
#define MOSTLY(name, t, second, usual, is_rare, exact)                                    \
  static void name(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    (void)bs, (void)cs;                                                                   \
    int any_rare = 0;                                                                     \
    for (int64_t i = 0; i < n; i++) {                                                     \
      t a = ((const t *)as)[i], b __attribute__((unused)) = ((const t *)(second))[i];     \
      any_rare |= (is_rare);                                                              \
    }                                                                                     \
    for (int64_t i = 0; any_rare && i < n; i++) {                                         \
      t a = ((const t *)as)[i], b __attribute__((unused)) = ((const t *)(second))[i];     \
      ((t *)ys)[i] = (t)((is_rare) ? (exact) : (usual));                                  \
    }                                                                                     \
    if (any_rare) return;                                                                 \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                           \
      t a = ((const t *)as)[i], b __attribute__((unused)) = ((const t *)(second))[i];     \
      ((t *)ys)[i] = (t)(usual);                                                          \
    }                                                                                     \
  }
MOSTLY(sine_f32, f32, as, approximate_sine(NULL, a, false), fabs(a) > SINE_LIMIT, sin(a))
MOSTLY(cosine_f32, f32, as, approximate_sine(NULL, a, true), fabs(a) > SINE_LIMIT, cos(a))
MOSTLY(sine_f64, f64, as, wide_sine(a, false), fabs(a) > WIDE_SINE_LIMIT, sin(a))
MOSTLY(cosine_f64, f64, as, wide_sine(a, true), fabs(a) > WIDE_SINE_LIMIT, cos(a))
MOSTLY(tan_f32, f32, as, float_tangent(a), fabs(a) > (float)WIDE_SINE_LIMIT, tan((double)a))
MOSTLY(remainder_f32, f32, bs, float_remainder(a, b),
       !(fabs(a) < fabs(b) * 0x1p28F) | (fabs(b) == INFINITY), fmod(a, b))

/* An op that treats the parts of complex numbers alike. */
#define BY_PARTS(op, c, t)                                                                     \
  static void op##_##c(int64_t n, const void *a, const void *b, const void *unused, void *y) { \
    op##_##t(2 * n, a, b, unused, y);                                                          \
  }

#define PART_KERNEL(name, c, t, expression)                                               \
  static void name(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    (void)bs, (void)cs;                                                                   \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                           \
      const c *a = (const c *)as + i;                                                     \
      ((t *)ys)[i] = (t)(expression);                                                     \
    }                                                                                     \
  }

#define COMPLEX_KERNELS(c, t)                                           \
  BY_PARTS(add, c, t)                                                   \
  BY_PARTS(subtract, c, t)                                              \
  BY_PARTS(negate, c, t)                                                \
  COMPLEX_KERNEL(multiply_##c, c, c, bs, a->re * b->re - a->im * b->im, \
                 a->re * b->im + a->im * b->re)                         \
  COMPLEX_KERNEL(pair_##t, t, c, bs, *a, *b)                            \
  PART_KERNEL(real_##c, c, t, a->re)                                    \
  PART_KERNEL(imag_##c, c, t, a->im)
COMPLEX_KERNELS(c64, f32)
COMPLEX_KERNELS(c128, f64)

#define MULTIPLY_ADD(t, a, b, c) \
  (t)(sizeof(t) == 4 ? fused(NULL, (f32)(a), (f32)(b), (f32)(c)) : multiply_add(a, b, c))

/* Smith's method, which squares nothing. C's operator knows what to do with zeros and infinities.
 */
#define QUOTIENT_KERNEL(c, t)                                                                      \
  INLINE bool is_rare_##c(c a, c b) {                                                              \
    t divisor = fabs(b.re) + fabs(b.im);                                                           \
    return !(fabs(a.re) + fabs(a.im) + divisor < (t)INFINITY) | (divisor == 0);                    \
  }                                                                                                \
  INLINE c quotient_##c(c a, c b) {                                                                \
    bool flat = fabs(b.re) >= fabs(b.im);                                                          \
    t large = flat ? b.re : b.im, small = flat ? b.im : b.re, slope = small / large;               \
    t x = flat ? a.re : a.im, y = flat ? a.im : a.re, size = MULTIPLY_ADD(t, small, slope, large); \
    t across = MULTIPLY_ADD(t, -x, slope, y) / size;                                               \
    return (c){MULTIPLY_ADD(t, y, slope, x) / size, flat ? across : -across};                      \
  }                                                                                                \
  static c rare_quotient_##c(c a, c b) {                                                           \
    double complex y = __builtin_complex((double)a.re, (double)a.im) /                             \
                       __builtin_complex((double)b.re, (double)b.im);                              \
    return (c){(t)creal(y), (t)cimag(y)};                                                          \
  }                                                                                                \
  COMPLEX_KERNEL(usual_divide_##c, c, c, bs,                                                       \
                 quotient_##c((c){a->re, a->im}, (c){b->re, b->im}).re,                            \
                 quotient_##c((c){a->re, a->im}, (c){b->re, b->im}).im)                            \
  static void divide_##c(int64_t n, const void *as, const void *bs, const void *cs, void *ys) {    \
    const c *a = as, *b = bs;                                                                      \
    int any_rare = 0;                                                                              \
    for (int64_t i = 0; i < n; i++) any_rare |= is_rare_##c(a[i], b[i]);                           \
    if (!any_rare) usual_divide_##c(n, as, bs, cs, ys);                                            \
    for (int64_t i = 0; any_rare && i < n; i++)                                                    \
      ((c *)ys)[i] =                                                                               \
          is_rare_##c(a[i], b[i]) ? rare_quotient_##c(a[i], b[i]) : quotient_##c(a[i], b[i]);      \
  }
QUOTIENT_KERNEL(c64, f32)
QUOTIENT_KERNEL(c128, f64)

/* The squares cannot overflow in double precision. An infinite part wins over a NaN. */
INLINE double length_of(double x, double y) {
  double length = sqrt(x * x + y * y);
  return fabs(x) == INFINITY || fabs(y) == INFINITY ? INFINITY : length;
}
PART_KERNEL(abs_c64, c64, f32, length_of(a->re, a->im))
PART_KERNEL(abs_c128, c128, f64, hypot(a->re, a->im))

/* Up to 32 bits, a quotient in double precision truncates to the right integer, and vectorises. */
#define QUOTIENT(t, a, b) (sizeof(t) > 4 ? (a) / (b) : (t)((double)(a) / (double)(b)))
#define REST(t, a, b) ((a) - QUOTIENT(t, a, b) * (b))

/* `u` and `s` are the unsigned and signed types of one width. */
#define INTEGER_KERNELS(u, s, bits)                                                             \
  BINARY_KERNEL(add_##u, u, u, a + b)                                                           \
  BINARY_KERNEL(subtract_##u, u, u, a - b)                                                      \
  BINARY_KERNEL(multiply_##u, u, u, 1U * a * b)                                                 \
  BINARY_KERNEL(and_##u, u, u, (a & b))                                                         \
  BINARY_KERNEL(or_##u, u, u, a | b)                                                            \
  BINARY_KERNEL(xor_##u, u, u, a ^ b)                                                           \
  BINARY_KERNEL(shift_left_##u, u, u, b < (bits) ? 1U * a << (b & ((bits) - 1)) : 0)            \
  BINARY_KERNEL(shift_right_##u, u, u, b < (bits) ? a >> (b & ((bits) - 1)) : 0)                \
  BINARY_KERNEL(shift_signed_##u, u, u, (s)a >> (b < (bits) ? b : (bits) - 1))                  \
  BINARY_KERNEL(divide_##u, u, u, QUOTIENT(u, a, b + !b) | -(u)!b)                              \
  BINARY_KERNEL(remainder_##u, u, u, REST(u, a, b + !b) | (a & -(u)!b))                         \
  INLINE s signed_quotient_##s(s a, s b) {                                                      \
    s safe = b == 0 || b == -1 ? 1 : b, quotient = QUOTIENT(s, a, safe);                        \
    return b == 0 ? -1 : b == -1 ? (s)(0U - (u)quotient) : quotient;                            \
  }                                                                                             \
  BINARY_KERNEL(divide_##s, s, s, signed_quotient_##s(a, b))                                    \
  BINARY_KERNEL(remainder_##s, s, s, (u)a - 1U * (u)signed_quotient_##s(a, b) * (u)b)           \
  BINARY_KERNEL(maximum_##u, u, u, a > b ? a : b)                                               \
  BINARY_KERNEL(minimum_##u, u, u, a < b ? a : b)                                               \
  BINARY_KERNEL(maximum_##s, s, s, a > b ? a : b)                                               \
  BINARY_KERNEL(minimum_##s, s, s, a < b ? a : b)                                               \
  UNARY_KERNEL(not_##u, u, u, ~a)                                                               \
  UNARY_KERNEL(negate_##u, u, u, 0U - a)                                                        \
  UNARY_KERNEL(abs_##s, s, u, a < 0 ? 0U - (u)a : (u)a)                                         \
  UNARY_KERNEL(sign_##s, s, s, (a > 0) - (a < 0))                                               \
  INLINE u ones_in_##u(u a) {                                                                   \
    a = (u)(a - (a >> 1 & (u)0x5555555555555555));                                              \
    a = (u)((a & (u)0x3333333333333333) + (a >> 2 & (u)0x3333333333333333));                    \
    a = (u)((a + (a >> 4)) & (u)0x0f0f0f0f0f0f0f0f);                                            \
    UNROLL for (int shift = 8; shift < (bits); shift *= 2) a = (u)(a + (a >> shift));           \
    return a & 0x7f;                                                                            \
  }                                                                                             \
  UNARY_KERNEL(popcnt_##u, u, u, ones_in_##u(a))                                                \
  UNARY_KERNEL(leading_zeros_##u, u, u, a ? __builtin_clzll(a) - 64 + (bits) : (bits))          \
  UNARY_KERNEL(same_##u, u, u, a)                                                               \
  static void select_##u(int64_t n, const void *as, const void *bs, const void *cs, void *ys) { \
    VECTORISE for (int64_t i = 0; i < n; i++) {                                                 \
      u b = ((const u *)bs)[i];                                                                 \
      u c = ((const u *)cs)[i];                                                                 \
      ((u *)ys)[i] = ((const u8 *)as)[i] ? b : c;                                               \
    }                                                                                           \
  }
INTEGER_KERNELS(u8, i8, 8)
INTEGER_KERNELS(u16, i16, 16)
INTEGER_KERNELS(u32, i32, 32)
INTEGER_KERNELS(u64, i64, 64)

UNARY_KERNEL(not_bool, u8, u8, a ^ 1)

#define BY_SIZE(op)                                                                \
  ANY_SIGN(op), [STK_F16] = op##_u16, [STK_BF16] = op##_u16, [STK_F32] = op##_u32, \
                [STK_F64] = op##_u64

const stk_map_kernel PER_ISA(stk_map)[STK_OP_COUNT][STK_DTYPE_COUNT] = {
    [STK_OP_ADD] = {FLOATS(add), COMPLEXES(add), ANY_SIGN(add), [STK_BOOL] = or_u8},
    [STK_OP_SUBTRACT] = {FLOATS(subtract), COMPLEXES(subtract), ANY_SIGN(subtract)},
    [STK_OP_MULTIPLY] = {FLOATS(multiply), COMPLEXES(multiply), ANY_SIGN(multiply),
                         [STK_BOOL] = and_u8},
    [STK_OP_DIVIDE] = {FLOATS(divide), COMPLEXES(divide), SIGNED(divide), UNSIGNED(divide)},
    [STK_OP_REMAINDER] = {FLOATS(remainder), SIGNED(remainder), UNSIGNED(remainder)},
    [STK_OP_MAXIMUM] = {FLOATS(maximum), SIGNED(maximum), UNSIGNED(maximum), [STK_BOOL] = or_u8},
    [STK_OP_MINIMUM] = {FLOATS(minimum), SIGNED(minimum), UNSIGNED(minimum), [STK_BOOL] = and_u8},
    [STK_OP_NEGATE] = {FLOATS(negate), COMPLEXES(negate), ANY_SIGN(negate)},
    [STK_OP_ABS] = {FLOATS(abs), COMPLEXES(abs), SIGNED(abs)},
    [STK_OP_COMPLEX] = {FLOATS(pair)},
    [STK_OP_REAL] = {COMPLEXES(real)},
    [STK_OP_IMAG] = {COMPLEXES(imag)},
    [STK_OP_SIGN] = {FLOATS(sign), SIGNED(sign)},
    [STK_OP_AND] = {ANY_SIGN(and), [STK_BOOL] = and_u8},
    [STK_OP_OR] = {ANY_SIGN(or), [STK_BOOL] = or_u8},
    [STK_OP_XOR] = {ANY_SIGN(xor), [STK_BOOL] = xor_u8},
    [STK_OP_NOT] = {ANY_SIGN(not), [STK_BOOL] = not_bool},
    [STK_OP_SHIFT_LEFT] = {ANY_SIGN(shift_left)},
    [STK_OP_SHIFT_RIGHT_LOGICAL] = {ANY_SIGN(shift_right)},
    [STK_OP_SHIFT_RIGHT_ARITHMETIC] = {ANY_SIGN(shift_signed)},
    [STK_OP_POPCNT] = {ANY_SIGN(popcnt)},
    [STK_OP_COUNT_LEADING_ZEROS] = {ANY_SIGN(leading_zeros)},
    [STK_OP_SELECT] = {BY_SIZE(select), [STK_BOOL] = select_u8},
    [STK_OP_BITCAST_CONVERT] = {BY_SIZE(same)},
    [STK_OP_FLOOR] = {FLOATS(floor)},
    [STK_OP_CEIL] = {FLOATS(ceil)},
    [STK_OP_ROUND_NEAREST_EVEN] = {FLOATS(round_even)},
    [STK_OP_ROUND_NEAREST_AFZ] = {FLOATS(round_away)},
    [STK_OP_IS_FINITE] = {FLOATS(is_finite)},
    [STK_OP_SQRT] = {FLOATS(sqrt)},
    [STK_OP_RSQRT] = {FLOATS(rsqrt)},
    [STK_OP_CBRT] = {FLOATS(cbrt)},
    [STK_OP_POWER] = {FLOATS(power)},
    [STK_OP_EXPONENTIAL] = {FLOATS(exp)},
    [STK_OP_EXPONENTIAL_MINUS_ONE] = {FLOATS(expm1)},
    [STK_OP_EXP2] = {FLOATS(exp2)},
    [STK_OP_FMA] = {FLOATS(fma)},
    [STK_OP_LOG2] = {FLOATS(log2)},
    [STK_OP_LOG] = {FLOATS(log)},
    [STK_OP_LOG_PLUS_ONE] = {FLOATS(log1p)},
    [STK_OP_TANH] = {FLOATS(tanh)},
    [STK_OP_LOGISTIC] = {FLOATS(logistic)},
    [STK_OP_ERF] = {FLOATS(erf)},
    [STK_OP_SINE] = {FLOATS(sine)},
    [STK_OP_COSINE] = {FLOATS(cosine)},
    [STK_OP_TAN] = {FLOATS(tan)},
    [STK_OP_ATAN2] = {FLOATS(atan2)},
};
