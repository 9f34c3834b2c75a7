/* Arithmetic on lanes of floats, and the float32 transcendentals. */
#include <math.h>

#include "base/util.h"
#include "compiler/x86/lanes.h"
#include "kernels/approximations.h"

static uint64_t sign_bit(const lane_code *c) { return UINT64_C(1) << (c->wide ? 63 : 31); }

static lane_value with(lane_code *c, int opcode, lane_value a, float b) {
  return lane_binary(c, opcode, a, lane_float(c, b));
}

static lane_value with_bits(lane_code *c, int opcode, lane_value a, uint64_t b) {
  return lane_binary(c, opcode, a, lane_bits(c, b));
}

static lane_value magnitude(lane_code *c, lane_value x) {
  return with_bits(c, VPAND, x, ~sign_bit(c));
}

/* `size` is not negative. */
static lane_value with_sign_of(lane_code *c, lane_value size, lane_value x) {
  return lane_binary(c, VPOR, size, with_bits(c, VPAND, x, sign_bit(c)));
}

static lane_value is(lane_code *c, lane_value a, int predicate, float b) {
  return lane_compare(c, VCMPPS, predicate, a, lane_float(c, b));
}

static lane_value horner(lane_code *c, lane_value x, const float *terms, int count) {
  lane_value sum = lane_float(c, terms[count - 1]);
  for (int i = count - 2; i >= 0; i--) sum = lane_multiply_add(c, sum, x, lane_float(c, terms[i]));
  return sum;
}
#define POLYNOMIAL(c, x, terms) horner(c, x, terms, (int)STK_COUNT_OF(terms))

/* A NaN wins, and +0 is greater than -0. Against a constant, that takes fewer instructions. */
static lane_value extreme(lane_code *c, int opcode, lane_value a, lane_value b) {
  if (c->fast_math) return lane_binary(c, opcode, a, b);
  if (c->ops.items[b].kind == LANE_CONSTANT && c->ops.items[a].kind != LANE_CONSTANT)
    return extreme(c, opcode, b, a);
  const lane_op first = c->ops.items[a];
  uint64_t size = first.bits & (sign_bit(c) - 1);
  uint64_t infinity = c->wide ? UINT64_C(0x7ff) << 52 : stk_f32_bits(INFINITY);
  if (first.kind == LANE_CONSTANT && size <= infinity) {
    lane_value chosen = lane_binary(c, opcode, a, b);
    if (first.bits == 0 && opcode == VMAXPS) return with(c, VADDPS, chosen, 0);
    if (first.bits == 0 || size != 0) return chosen;
  }
  lane_value both = lane_binary(c, opcode == VMAXPS ? VPAND : VPOR, lane_binary(c, opcode, a, b),
                                lane_binary(c, opcode, b, a));
  return lane_select(c, lane_compare(c, VCMPPS, CMP_UNORDERED, a, b), lane_float(c, NAN), both);
}

typedef struct {
  lane_value fraction, first, second;
} exp_parts;

static exp_parts split_exp(lane_code *c, lane_value x) {
  const float rounder = 0x1.8p23F;
  x = lane_binary(c, VMAXPS, lane_float(c, STK_EXP_LOWEST), x);
  x = lane_binary(c, VMINPS, lane_float(c, STK_EXP_HIGHEST), x);
  lane_value shifted = lane_multiply_add(c, x, lane_float(c, STK_LOG2_E), lane_float(c, rounder));
  lane_value n = with(c, VSUBPS, shifted, rounder);
  lane_value r = lane_multiply_add(c, n, lane_float(c, -STK_LN2_HIGH), x);
  r = lane_multiply_add(c, n, lane_float(c, -STK_LN2_LOW), r);
  lane_value biased = with_bits(c, VPSUBD, shifted, stk_f32_bits(rounder) - 2 * 127);
  lane_value half = with_bits(c, VPSRLVD, biased, 1);
  exp_parts parts = {0, with_bits(c, VPSLLVD, half, 23), 0};
  parts.second = with_bits(c, VPSLLVD, lane_binary(c, VPSUBD, biased, half), 23);
  lane_value square = lane_binary(c, VMULPS, r, r);
  parts.fraction = lane_multiply_add(c, POLYNOMIAL(c, r, stk_exp_terms), square, r);
  return parts;
}

static lane_value join_exp(lane_code *c, exp_parts parts) {
  lane_value scaled = lane_multiply_add(c, parts.fraction, parts.first, parts.first);
  return lane_binary(c, VMULPS, scaled, parts.second);
}

static lane_value exp_of(lane_code *c, lane_value x) { return join_exp(c, split_exp(c, x)); }

static lane_value expm1_of(lane_code *c, lane_value x) {
  exp_parts parts = split_exp(c, x);
  lane_value scale = lane_binary(c, VMULPS, parts.first, parts.second);
  lane_value near = lane_multiply_add(c, parts.fraction, scale, with(c, VSUBPS, scale, 1));
  lane_value y = lane_select(c, is(c, x, CMP_LE, 20), near, join_exp(c, parts));
  return lane_select(c, is(c, x, CMP_EQ, 0), x, y);
}

/* Programs run with subnormals read as zero, so they need no scaling here. */
static lane_value log_of(lane_code *c, lane_value x) {
  const uint32_t sqrt_half = 0x3f3504f3;
  lane_value bits = with_bits(c, VPSUBD, x, sqrt_half);
  lane_value n = lane_unary(c, VCVTDQ2PS, with_bits(c, VPSRAVD, bits, 23), 0);
  lane_value f =
      with(c, VSUBPS, with_bits(c, VPADDD, with_bits(c, VPAND, bits, 0x7fffff), sqrt_half), 1);
  lane_value y = lane_multiply_add(c, POLYNOMIAL(c, f, stk_log_terms), f, lane_float(c, -0.5F));
  lane_value square = lane_binary(c, VMULPS, f, f);
  y = lane_multiply_add(c, y, square, with(c, VMULPS, n, STK_LN2_LOW));
  y = lane_multiply_add(c, n, lane_float(c, STK_LN2_HIGH), lane_binary(c, VADDPS, y, f));
  y = lane_select(c, is(c, x, CMP_LT, INFINITY), y, x);
  y = lane_select(c, is(c, x, CMP_EQ, 0), lane_float(c, -INFINITY), y);
  return lane_select(c, is(c, x, CMP_LT, 0), lane_float(c, NAN), y);
}

static lane_value log1p_of(lane_code *c, lane_value x) {
  lane_value sum = with(c, VADDPS, x, 1);
  lane_value lost = lane_binary(c, VDIVPS, lane_binary(c, VSUBPS, x, with(c, VSUBPS, sum, 1)), sum);
  lost = lane_select(c, is(c, magnitude(c, lost), CMP_LT, 1), lost, lane_float(c, 0));
  lane_value y = lane_binary(c, VADDPS, log_of(c, sum), lost);
  return lane_select(c, is(c, x, CMP_EQ, 0), x, y);
}

static lane_value over(lane_code *c, float numerator, lane_value x) {
  return lane_binary(c, VDIVPS, lane_float(c, numerator), x);
}

static lane_value tanh_of(lane_code *c, lane_value x) {
  lane_value size = magnitude(c, x);
  lane_value growth = exp_of(c, lane_binary(c, VADDPS, size, size));
  lane_value far = with(c, VADDPS, over(c, -2, with(c, VADDPS, growth, 1)), 1);
  if (c->fast_math) return with_sign_of(c, far, x);
  lane_value square = lane_binary(c, VMULPS, x, x);
  lane_value bend = lane_binary(c, VMULPS, square, POLYNOMIAL(c, square, stk_tanh_terms));
  lane_value near = lane_multiply_add(c, bend, size, size);
  return with_sign_of(c, lane_select(c, is(c, size, CMP_LT, STK_TANH_SMALL), near, far), x);
}

static lane_value erf_of(lane_code *c, lane_value x) {
  lane_value size = magnitude(c, x);
  lane_value square = lane_binary(c, VMULPS, x, x);
  lane_value near = lane_multiply_add(c, POLYNOMIAL(c, square, stk_erf_terms), size, size);
  lane_value beyond = with(c, VSUBPS, lane_binary(c, VMINPS, lane_float(c, 4), size), 1);
  lane_value rest = exp_of(c, POLYNOMIAL(c, beyond, stk_erfc_terms));
  lane_value far = lane_binary(c, VSUBPS, lane_float(c, 1), rest);
  return with_sign_of(c, lane_select(c, is(c, size, CMP_LT, 1), near, far), x);
}

static lane_value sine_of(lane_code *c, const stk_instr *instr, lane_value x) {
  const float rounder = 0x1.8p23F;
  bool cosine = instr->op == STK_OP_COSINE;
  lane_value scale = lane_float(c, (float)M_1_PI);
  lane_value turns = cosine ? lane_multiply_add(c, x, scale, lane_float(c, 0.5F))
                            : lane_binary(c, VMULPS, x, scale);
  lane_value shifted = with(c, VADDPS, turns, rounder);
  turns = with(c, VSUBPS, shifted, rounder);
  if (cosine) turns = with(c, VSUBPS, turns, 0.5F);
  lane_value r = x;
  for (size_t i = 0; i < STK_COUNT_OF(stk_pi_parts); i++)
    r = lane_multiply_add(c, turns, lane_float(c, -stk_pi_parts[i]), r);
  lane_value square = lane_binary(c, VMULPS, r, r);
  lane_value ratio =
      lane_multiply_add(c, POLYNOMIAL(c, square, stk_sine_terms), square, lane_float(c, 1));
  lane_value y = lane_binary(c, VMULPS, r, ratio);
  y = lane_binary(c, VPXOR, y, with_bits(c, VPSLLVD, shifted, 31));
  lane_value size = magnitude(c, x), limit = lane_float(c, STK_SINE_LIMIT);
  return lane_add(c, (lane_op){LANE_RARELY, VCMPPS, CMP_GT, 4, .args = {y, x, size, limit},
                               .kernel = instr->kernel});
}

static lane_value transcendental(lane_code *c, const stk_instr *instr, lane_value a) {
  c->failed |= c->wide;
  switch (instr->op) {
    case STK_OP_EXPONENTIAL: return exp_of(c, a);
    case STK_OP_EXPONENTIAL_MINUS_ONE: return expm1_of(c, a);
    case STK_OP_LOG: return log_of(c, a);
    case STK_OP_LOG_PLUS_ONE: return log1p_of(c, a);
    case STK_OP_TANH: return tanh_of(c, a);
    case STK_OP_LOGISTIC:
      return over(c, 1, with(c, VADDPS, exp_of(c, with_bits(c, VPXOR, a, sign_bit(c))), 1));
    case STK_OP_ERF: return erf_of(c, a);
    case STK_OP_SINE:
    case STK_OP_COSINE: return sine_of(c, instr, a);
    default: c->failed = true; return a;
  }
}

/* One rounding instead of two would make a value depend on which loop computes it, and a value
 * that is computed twice must compare equal to itself. */
static lane_value sum_of(lane_code *c, lane_value a, lane_value b) {
  for (int side = 0; c->fast_math && !c->wide && side < 2; side++) {
    const lane_op product = c->ops.items[side ? b : a];
    if (product.kind == LANE_BINARY && product.opcode == VMULPS)
      return lane_multiply_add(c, product.args[0], product.args[1], side ? a : b);
  }
  return lane_binary(c, VADDPS, a, b);
}

lane_value lane_float_op(lane_code *c, const stk_instr *instr, lane_value a, lane_value b) {
  enum { TO_EVEN = 8, DOWNWARD = 9, UPWARD = 10 };
  switch (instr->op) {
    case STK_OP_ADD: return sum_of(c, a, b);
    case STK_OP_SUBTRACT: return lane_binary(c, VSUBPS, a, b);
    case STK_OP_MULTIPLY: return lane_binary(c, VMULPS, a, b);
    case STK_OP_DIVIDE: return lane_binary(c, VDIVPS, a, b);
    case STK_OP_MAXIMUM: return extreme(c, VMAXPS, a, b);
    case STK_OP_MINIMUM: return extreme(c, VMINPS, a, b);
    case STK_OP_NEGATE: return with_bits(c, VPXOR, a, sign_bit(c));
    case STK_OP_ABS: return magnitude(c, a);
    case STK_OP_SIGN:
      return lane_select(c, lane_compare(c, VCMPPS, CMP_LT, lane_float(c, 0), magnitude(c, a)),
                         with_sign_of(c, lane_float(c, 1), a), a);
    case STK_OP_IS_FINITE: return is(c, magnitude(c, a), CMP_LT, INFINITY);
    case STK_OP_FLOOR: return lane_unary(c, VROUNDPS, a, DOWNWARD);
    case STK_OP_CEIL: return lane_unary(c, VROUNDPS, a, UPWARD);
    case STK_OP_ROUND_NEAREST_EVEN: return lane_unary(c, VROUNDPS, a, TO_EVEN);
    case STK_OP_SQRT: return lane_unary(c, VSQRTPS, a, 0);
    case STK_OP_RSQRT: return over(c, 1, lane_unary(c, VSQRTPS, a, 0));
    default: return transcendental(c, instr, a);
  }
}
