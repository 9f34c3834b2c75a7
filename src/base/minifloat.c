#include "base/minifloat.h"

#include <math.h>

typedef enum {
  IEEE,          /* the highest exponent holds the infinities and NaNs */
  NAN_ON_TOP,    /* the highest magnitude is NaN */
  NAN_FOR_MINUS, /* NaN takes the place of -0 */
  ALL_FINITE,
} special_values;

typedef struct {
  int mantissa_bits, bias;
  special_values specials;
} format;

static const format formats[STK_DTYPE_COUNT] = {
    [STK_F8E5M2] = {2, 15, IEEE},
    [STK_F8E4M3] = {3, 7, IEEE},
    [STK_F8E3M4] = {4, 3, IEEE},
    [STK_F8E4M3FN] = {3, 7, NAN_ON_TOP},
    [STK_F8E5M3FNU] = {3, 15, NAN_ON_TOP},
    [STK_F8E5M2FNUZ] = {2, 16, NAN_FOR_MINUS},
    [STK_F8E4M3FNUZ] = {3, 8, NAN_FOR_MINUS},
    [STK_F8E4M3B11FNUZ] = {3, 11, NAN_FOR_MINUS},
    [STK_F6E3M2FN] = {2, 3, ALL_FINITE},
    [STK_F6E2M3FN] = {3, 1, ALL_FINITE},
    [STK_F4E2M1FN] = {1, 1, ALL_FINITE},
};

/* float8_e8m0fnu is a bare exponent: it has no sign, no zero and no row above. */
enum { SCALE_BIAS = 127, SCALE_NAN = 0xff };

static uint8_t scale_bits(double x) {
  if (!(x > 0) || isinf(x)) return SCALE_NAN;
  int exponent = 0;
  double fraction = frexp(x, &exponent);
  int biased = exponent - (fraction < 0.75) + SCALE_BIAS;
  return biased < 0 ? 0 : biased > SCALE_NAN ? SCALE_NAN : (uint8_t)biased;
}

/* That of a type without a sign lies just outside it. */
static int sign_bit(stk_dtype dtype) {
  return 1 << (stk_dtype_bits(dtype) - (dtype != STK_F8E5M3FNU));
}

static int largest_finite(stk_dtype dtype) {
  const format *f = &formats[dtype];
  int reserved = f->specials == IEEE ? 1 << f->mantissa_bits : f->specials == NAN_ON_TOP;
  return sign_bit(dtype) - 1 - reserved;
}

double stk_minifloat_value(stk_dtype dtype, uint8_t bits) {
  if (dtype == STK_F8E8M0FNU) return bits == SCALE_NAN ? NAN : ldexp(1, bits - SCALE_BIAS);
  const format *f = &formats[dtype];
  int magnitude = bits & (sign_bit(dtype) - 1), unit = 1 << f->mantissa_bits;
  double sign = bits & sign_bit(dtype) ? -1 : 1;
  if (f->specials == NAN_FOR_MINUS && bits == sign_bit(dtype)) return -NAN;
  if (magnitude > largest_finite(dtype)) return copysign(magnitude % unit ? NAN : INFINITY, sign);
  int exponent = magnitude < unit ? 1 : magnitude / unit;
  return ldexp(sign * (magnitude - (exponent - 1) * unit), exponent - f->bias - f->mantissa_bits);
}

/* Goes on counting past the largest number. */
static int rounded_magnitude(const format *f, double x) {
  double size = fmin(fabs(x), 0x1p30);
  int exponent = ilogb(fmax(size, ldexp(1, 1 - f->bias)));
  return (int)nearbyint(ldexp(size, f->mantissa_bits - exponent)) +
         ((exponent + f->bias - 1) << f->mantissa_bits);
}

uint8_t stk_minifloat_bits(stk_dtype dtype, double x) {
  if (dtype == STK_F8E8M0FNU) return scale_bits(x);
  if (dtype == STK_F8E5M3FNU && x < 0) x = NAN;
  const format *f = &formats[dtype];
  int sign = signbit(x) ? sign_bit(dtype) : 0, largest = largest_finite(dtype);
  int magnitude = rounded_magnitude(f, x);
  if (magnitude == 0 && f->specials == NAN_FOR_MINUS) return 0;
  if (magnitude <= largest) return (uint8_t)(sign | magnitude);
  switch (f->specials) {
    case IEEE: return (uint8_t)(sign | (largest + 1) | (isnan(x) << (f->mantissa_bits - 1)));
    case NAN_ON_TOP: return (uint8_t)(sign | (largest + 1));
    case NAN_FOR_MINUS: return (uint8_t)sign_bit(dtype);
    default: return (uint8_t)(isnan(x) ? sign ^ sign_bit(dtype) : sign | largest);
  }
}
