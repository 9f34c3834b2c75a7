/* What each elementwise op does to one element. Where StableHLO leaves a case open, the answer is
 * XLA:CPU's. */
#include <math.h>

#include "runtime/reference/scalar.h"

static uint64_t integer_divide(stk_scalar x, stk_scalar y, bool is_signed) {
  if (y.u == 0) return UINT64_MAX;
  if (!is_signed) return x.u / y.u;
  return y.i == -1 ? -x.u : (uint64_t)(x.i / y.i);
}

static uint64_t integer_power(stk_scalar x, stk_scalar y, bool is_signed) {
  if (is_signed && y.i < 0 && x.i != 1 && x.i != -1) return 0;
  uint64_t power = 1;
  for (uint64_t base = x.u, exponent = y.u; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

/* Only the low `bits` of the answer count. A shift by the width or more moves every bit out. */
static uint64_t apply_integer(stk_opcode op, bool is_signed, int bits, stk_scalar x, stk_scalar y) {
  bool negative = is_signed && x.i < 0;
  bool less = is_signed ? x.i < y.i : x.u < y.u;
  uint64_t pattern = stk_low_bits(x.u, bits);
  switch (op) {
    case STK_OP_ABS: return negative ? -x.u : x.u;
    case STK_OP_NEGATE: return -x.u;
    case STK_OP_NOT: return ~x.u;
    case STK_OP_SIGN: return negative ? UINT64_MAX : x.u != 0;
    case STK_OP_POPCNT: return (uint64_t)__builtin_popcountll(pattern);
    case STK_OP_COUNT_LEADING_ZEROS:
      return (uint64_t)(pattern ? __builtin_clzll(pattern) - (64 - bits) : bits);
    case STK_OP_ADD: return bits == 1 ? x.u | y.u : x.u + y.u;
    case STK_OP_SUBTRACT: return x.u - y.u;
    case STK_OP_MULTIPLY: return x.u * y.u;
    case STK_OP_DIVIDE: return integer_divide(x, y, is_signed);
    case STK_OP_REMAINDER: return x.u - integer_divide(x, y, is_signed) * y.u;
    case STK_OP_POWER: return integer_power(x, y, is_signed);
    case STK_OP_MAXIMUM: return less ? y.u : x.u;
    case STK_OP_MINIMUM: return less ? x.u : y.u;
    case STK_OP_AND: return x.u & y.u;
    case STK_OP_OR: return x.u | y.u;
    case STK_OP_XOR: return x.u ^ y.u;
    case STK_OP_SHIFT_LEFT: return y.u < (uint64_t)bits ? x.u << y.u : 0;
    case STK_OP_SHIFT_RIGHT_LOGICAL: return y.u < (uint64_t)bits ? pattern >> y.u : 0;
    case STK_OP_SHIFT_RIGHT_ARITHMETIC:
      return (uint64_t)(stk_sign_extend(x.u, bits) >> (y.u < 63 ? y.u : 63));
    default: return x.u;
  }
}

static double apply_real(stk_opcode op, double x, double y) {
  switch (op) {
    case STK_OP_ABS: return fabs(x);
    case STK_OP_CBRT: return cbrt(x);
    case STK_OP_CEIL: return ceil(x);
    case STK_OP_COSINE: return cos(x);
    case STK_OP_ERF: return erf(x);
    case STK_OP_EXP2: return exp2(x);
    case STK_OP_EXPONENTIAL: return exp(x);
    case STK_OP_EXPONENTIAL_MINUS_ONE: return expm1(x);
    case STK_OP_FLOOR: return floor(x);
    case STK_OP_IMAG: return 0;
    case STK_OP_LOG: return log(x);
    case STK_OP_LOG2: return log2(x);
    case STK_OP_LOG_PLUS_ONE: return log1p(x);
    case STK_OP_LOGISTIC: return 1 / (1 + exp(-x));
    case STK_OP_NEGATE: return -x;
    case STK_OP_ROUND_NEAREST_AFZ: return round(x);
    case STK_OP_ROUND_NEAREST_EVEN: return nearbyint(x);
    case STK_OP_RSQRT: return 1 / sqrt(x);
    case STK_OP_SIGN: return x == 0 || isnan(x) ? x : copysign(1, x);
    case STK_OP_SINE: return sin(x);
    case STK_OP_SQRT: return sqrt(x);
    case STK_OP_TAN: return tan(x);
    case STK_OP_TANH: return tanh(x);
    case STK_OP_ADD: return x + y;
    case STK_OP_SUBTRACT: return x - y;
    case STK_OP_MULTIPLY: return x * y;
    case STK_OP_DIVIDE: return x / y;
    case STK_OP_REMAINDER: return fmod(x, y);
    case STK_OP_POWER: return pow(x, y);
    case STK_OP_ATAN2: return atan2(x, y);
    case STK_OP_MAXIMUM: return stk_real_maximum(x, y);
    case STK_OP_MINIMUM: return -stk_real_maximum(-x, -y);
    default: return x;
  }
}

/* The schoolbook product: C's operator would turn some NaNs back into infinities. */
static double complex complex_multiply(double complex x, double complex y) {
  return stk_complex(creal(x) * creal(y) - cimag(x) * cimag(y),
                     creal(x) * cimag(y) + cimag(x) * creal(y));
}

static double complex complex_expm1(double complex z) {
  double x = creal(z), y = cimag(z), half_sine = sin(y / 2);
  if (y == 0) return stk_complex(expm1(x), y);
  if (fabs(x) >= 1 && isfinite(y)) return cexp(z) - 1;
  return stk_complex(expm1(x) * cos(y) - 2 * half_sine * half_sine, exp(x) * sin(y));
}

static double complex complex_log1p(double complex z) {
  double x = creal(z), y = cimag(z);
  if (!(fabs(x) < 0.5 && fabs(y) < 0.5)) return clog(1 + z);
  return stk_complex(log1p(x * (2 + x) + y * y) / 2, atan2(y, 1 + x));
}

static double complex complex_power(double complex x, double complex y) {
  if (y == 0 || x == 1) return 1;
  if (x == 0 && creal(y) > 0 && cimag(y) == 0) return 0;
  if (x == INFINITY && cimag(y) == 0 && !isnan(creal(y))) return pow(INFINITY, creal(y));
  double radius = cabs(x), angle = carg(x);
  double size = pow(radius, creal(y)) * exp(-cimag(y) * angle);
  double turn = creal(y) * angle + cimag(y) * log(radius);
  /* The two factors of the size can overflow where their product does not. */
  if (!isnormal(size) && isnormal(radius) && isfinite(turn)) return cpow(x, y);
  return stk_complex(size * cos(turn), size * sin(turn));
}

/* Unlike C's, this gives no zero beside a NaN. */
static double complex complex_tanh(double complex z) {
  double complex result = ctanh(z);
  return isnan(cimag(result)) ? stk_complex(NAN, NAN) : result;
}

static double complex complex_tan(double complex z) {
  double complex turned = complex_tanh(stk_complex(-cimag(z), creal(z)));
  return stk_complex(cimag(turned), -creal(turned));
}

static double complex complex_atan2(double complex y, double complex x) {
  double complex angle = clog((x + stk_complex(-cimag(y), creal(y))) / csqrt(x * x + y * y));
  return stk_complex(cimag(angle), -creal(angle));
}

/* Real parts first. */
static bool complex_less(double complex x, double complex y) {
  return creal(x) == creal(y) ? cimag(x) < cimag(y) : creal(x) < creal(y);
}

/* An op with a real result leaves it in the real part. */
static double complex apply_complex(stk_opcode op, double complex x, double complex y) {
  switch (op) {
    case STK_OP_ABS: return cabs(x);
    case STK_OP_CBRT: return complex_power(x, 1.0 / 3);
    case STK_OP_COSINE: return ccos(x);
    case STK_OP_EXP2: return cexp(x * M_LN2);
    case STK_OP_EXPONENTIAL: return cexp(x);
    case STK_OP_EXPONENTIAL_MINUS_ONE: return complex_expm1(x);
    case STK_OP_IMAG: return cimag(x);
    case STK_OP_LOG: return clog(x);
    case STK_OP_LOG2: return clog(x) * M_LOG2E;
    case STK_OP_LOG_PLUS_ONE: return complex_log1p(x);
    case STK_OP_LOGISTIC: return 1 / (1 + cexp(-x));
    case STK_OP_NEGATE: return -x;
    case STK_OP_RSQRT: return 1 / csqrt(x);
    case STK_OP_SIGN: return x == 0 ? 0 : x / cabs(x);
    case STK_OP_SINE: return csin(x);
    case STK_OP_SQRT: return csqrt(x);
    case STK_OP_TAN: return complex_tan(x);
    case STK_OP_TANH: return complex_tanh(x);
    case STK_OP_ADD: return x + y;
    case STK_OP_SUBTRACT: return x - y;
    case STK_OP_MULTIPLY: return complex_multiply(x, y);
    case STK_OP_DIVIDE: return x / y;
    case STK_OP_POWER: return complex_power(x, y);
    case STK_OP_ATAN2: return complex_atan2(x, y);
    case STK_OP_MAXIMUM: return complex_less(x, y) ? y : x;
    case STK_OP_MINIMUM: return complex_less(y, x) ? y : x;
    default: return x;
  }
}

stk_scalar stk_scalar_apply(stk_opcode op, const stk_scalar_type *type, stk_scalar x,
                            stk_scalar y) {
  int bits = type->bits;
  switch (type->kind) {
    case STK_KIND_FLOAT: return (stk_scalar){.f = apply_real(op, x.f, y.f)};
    case STK_KIND_COMPLEX: return (stk_scalar){.c = apply_complex(op, x.c, y.c)};
    case STK_KIND_SIGNED:
      return (stk_scalar){.i = stk_sign_extend(apply_integer(op, true, bits, x, y), bits)};
    default: return (stk_scalar){.u = stk_low_bits(apply_integer(op, false, bits, x, y), bits)};
  }
}

/* An integer that sorts as -NaN < -inf < -0 < +0 < +inf < +NaN. */
static int64_t total_order_key(stk_scalar x) { return x.i < 0 ? x.i ^ INT64_MAX : x.i; }

static bool is_less(stk_dtype_kind kind, stk_scalar x, stk_scalar y) {
  switch (kind) {
    case STK_KIND_FLOAT: return x.f < y.f;
    case STK_KIND_COMPLEX: return complex_less(x.c, y.c);
    case STK_KIND_SIGNED: return x.i < y.i;
    default: return x.u < y.u;
  }
}

static bool is_equal(stk_dtype_kind kind, stk_scalar x, stk_scalar y) {
  if (kind == STK_KIND_COMPLEX) return x.c == y.c;
  return kind == STK_KIND_FLOAT ? x.f == y.f : x.u == y.u;
}

bool stk_scalar_compare(stk_comparison direction, bool total_order, stk_dtype_kind kind,
                        stk_scalar x, stk_scalar y) {
  if (total_order && kind == STK_KIND_FLOAT) {
    x.i = total_order_key(x);
    y.i = total_order_key(y);
    kind = STK_KIND_SIGNED;
  }
  switch (direction) {
    case STK_EQ: return is_equal(kind, x, y);
    case STK_NE: return !is_equal(kind, x, y);
    case STK_GE: return is_less(kind, y, x) || is_equal(kind, x, y);
    case STK_GT: return is_less(kind, y, x);
    case STK_LE: return is_less(kind, x, y) || is_equal(kind, x, y);
    default: return is_less(kind, x, y);
  }
}
