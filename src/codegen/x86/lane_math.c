/* Arithmetic on lanes of floats, and the float32 transcendentals. */
#include <math.h>

#include "base/util.h"
#include "codegen/x86/lanes.h"

typedef lane_value real;
typedef lane_value truth;
typedef lane_code maker;
#define MATH static inline

#define number lane_float
#define pattern lane_bits
#define fused lane_multiply_add
#define pick lane_select
#define plus(c, a, b) lane_binary(c, VADDPS, a, b)
#define minus(c, a, b) lane_binary(c, VSUBPS, a, b)
#define times(c, a, b) lane_binary(c, VMULPS, a, b)
#define over(c, a, b) lane_binary(c, VDIVPS, a, b)
#define at_least(c, x, limit) lane_binary(c, VMAXPS, lane_float(c, limit), x)
#define at_most(c, x, limit) lane_binary(c, VMINPS, lane_float(c, limit), x)
#define below(c, a, b) lane_compare(c, VCMPPS, CMP_LT, a, b)
#define equal(c, a, b) lane_compare(c, VCMPPS, CMP_EQ, a, b)
#define from_integer(c, a) lane_unary(c, VCVTDQ2PS, a, 0)
#define bits_and(c, a, b) lane_binary(c, VPAND, a, b)
#define bits_or(c, a, b) lane_binary(c, VPOR, a, b)
#define bits_xor(c, a, b) lane_binary(c, VPXOR, a, b)
#define bits_plus(c, a, b) lane_binary(c, VPADDD, a, b)
#define bits_minus(c, a, b) lane_binary(c, VPSUBD, a, b)
#define bits_left(c, a, places) lane_binary(c, VPSLLVD, a, lane_bits(c, places))
#define bits_right(c, a, places) lane_binary(c, VPSRLVD, a, lane_bits(c, places))
#define bits_right_signed(c, a, places) lane_binary(c, VPSRAVD, a, lane_bits(c, places))

#include "kernels/transcendentals.h"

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

/* Large arguments go to the kernel. */
static lane_value sine_of(lane_code *c, const stk_instr *instr, lane_value x) {
  lane_value y = approximate_sine(c, x, instr->op == STK_OP_COSINE);
  lane_value size = magnitude(c, x), limit = lane_float(c, SINE_LIMIT);
  return lane_add(c, (lane_op){LANE_RARELY, VCMPPS, CMP_GT, 4, .args = {y, x, size, limit},
                               .kernel = instr->kernel});
}

static lane_value transcendental(lane_code *c, const stk_instr *instr, lane_value a) {
  c->failed |= c->wide;
  switch (instr->op) {
    case STK_OP_EXPONENTIAL: return approximate_exp(c, a);
    case STK_OP_EXP2: return approximate_exp2(c, a);
    case STK_OP_EXPONENTIAL_MINUS_ONE: return approximate_expm1(c, a);
    case STK_OP_LOG: return approximate_log(c, a);
    case STK_OP_LOG2: return approximate_log2(c, a);
    case STK_OP_LOG_PLUS_ONE: return approximate_log1p(c, a);
    case STK_OP_TANH: return c->fast_math ? rough_tanh(c, a) : approximate_tanh(c, a);
    case STK_OP_LOGISTIC: return approximate_logistic(c, a);
    case STK_OP_ERF: return approximate_erf(c, a);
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
    if (product.kind == LANE_BINARY && product.opcode == VMULPS && !product.wide)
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
    case STK_OP_RSQRT: return over(c, lane_float(c, 1), lane_unary(c, VSQRTPS, a, 0));
    default: return transcendental(c, instr, a);
  }
}
