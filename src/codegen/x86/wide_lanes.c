/* 64-bit integers, and conversions to and from 64 bits, with the instructions of AVX-512. */
#include "codegen/x86/lanes.h"

enum {
  VPADDQ = X86_VECTOR(1, 1, 0xd4) | X86_WIDE,
  VPSUBQ = X86_VECTOR(1, 1, 0xfb) | X86_WIDE,
  VPABSQ = X86_VECTOR(2, 1, 0x1f) | X86_WIDE,
  VPCMPQ = X86_VECTOR(3, 1, 0x1f) | X86_WIDE | X86_IMMEDIATE,
  VPCMPUQ = X86_VECTOR(3, 1, 0x1e) | X86_WIDE | X86_IMMEDIATE,
  VCVTQQ2PD = X86_VECTOR(1, 2, 0xe6) | X86_WIDE,
  VCVTUQQ2PD = X86_VECTOR(1, 2, 0x7a) | X86_WIDE,
  VCVTQQ2PS = X86_VECTOR(1, 0, 0x5b) | X86_WIDE,
  VCVTUQQ2PS = X86_VECTOR(1, 3, 0x7a) | X86_WIDE,
  VCVTTPD2QQ = X86_VECTOR(1, 1, 0x7a) | X86_WIDE,
  VCVTPD2PS = X86_VECTOR(1, 1, 0x5a) | X86_WIDE,
  VCVTPS2PD = X86_VECTOR(1, 0, 0x5a),
};

static lane_value with(lane_code *c, int opcode, lane_value a, uint64_t b) {
  return lane_binary(c, opcode | X86_WIDE, a, lane_bits(c, b));
}

lane_value lane_wide_integer_op(lane_code *c, const stk_instr *instr, stk_dtype from, lane_value a,
                                lane_value b) {
  static const int predicates[] = {[STK_EQ] = 0, [STK_LT] = 1, [STK_LE] = 2, [STK_NE] = 4};
  bool has_sign = from == STK_I64;
  c->failed |= c->vector_bytes < 64;
  switch (instr->op) {
    case STK_OP_COMPARE:
      return lane_compare(c, has_sign ? VPCMPQ : VPCMPUQ, predicates[instr->comparison], a, b);
    case STK_OP_ADD: return lane_binary(c, VPADDQ, a, b);
    case STK_OP_SUBTRACT: return lane_binary(c, VPSUBQ, a, b);
    case STK_OP_MULTIPLY: return lane_binary(c, VPMULLD | X86_WIDE, a, b);
    case STK_OP_NEGATE: return lane_binary(c, VPSUBQ, lane_bits(c, 0), a);
    case STK_OP_ABS: return lane_unary(c, VPABSQ, a, 0);
    case STK_OP_SIGN: return with(c, VPMAXSD, with(c, VPMINSD, a, 1), UINT64_MAX);
    case STK_OP_MAXIMUM: return lane_binary(c, (has_sign ? VPMAXSD : VPMAXUD) | X86_WIDE, a, b);
    case STK_OP_MINIMUM: return lane_binary(c, (has_sign ? VPMINSD : VPMINUD) | X86_WIDE, a, b);
    case STK_OP_AND: return lane_binary(c, VPAND, a, b);
    case STK_OP_OR: return lane_binary(c, VPOR, a, b);
    case STK_OP_XOR: return lane_binary(c, VPXOR, a, b);
    case STK_OP_NOT: return with(c, VPXOR, a, UINT64_MAX);
    case STK_OP_SHIFT_LEFT: return lane_binary(c, VPSLLVD | X86_WIDE, a, b);
    case STK_OP_SHIFT_RIGHT_LOGICAL: return lane_binary(c, VPSRLVD | X86_WIDE, a, b);
    case STK_OP_SHIFT_RIGHT_ARITHMETIC: return lane_binary(c, VPSRAVD | X86_WIDE, a, b);
    default: c->failed = true; return a;
  }
}

/* Saturates, and makes 0 of a NaN. Out of range, the instruction gives the lowest value. */
static lane_value truncated(lane_code *c, lane_value x) {
  lane_value whole = lane_unary(c, VCVTTPD2QQ, x, 0);
  whole = lane_binary(c, VPXOR, whole, lane_compare(c, VCMPPS, CMP_LE, lane_float(c, 0x1p63F), x));
  return lane_select(c, lane_compare(c, VCMPPS, CMP_ORDERED, x, x), whole, lane_bits(c, 0));
}

lane_value lane_widen(lane_code *c, lane_value x, stk_dtype from, stk_dtype to) {
  bool is_float = stk_dtype_kind_of(from) == STK_KIND_FLOAT;
  c->failed |= c->vector_bytes < 64 || (is_float && to == STK_U64);
  if (is_float && from != STK_F64) {
    c->wide = false;
    x = lane_unary(c, VCVTPS2PD, lane_add(c, (lane_op){LANE_PACK, .arg_count = 1, .args = {x}}), 0);
  }
  c->wide = true;
  if (is_float) return to == STK_F64 ? x : truncated(c, x);
  if (stk_dtype_size(from) < 8) x = with(c, from == STK_U32 ? VPSRLVD : VPSRAVD, x, 32);
  return to == STK_F64 ? lane_unary(c, from == STK_U64 ? VCVTUQQ2PD : VCVTQQ2PD, x, 0) : x;
}

/* An integer is left for the caller to wrap. */
lane_value lane_narrow(lane_code *c, lane_value x, stk_dtype from, stk_dtype to) {
  c->failed |= c->vector_bytes < 64;
  if (from == STK_F64 && to != STK_F32) {
    bool has_sign = stk_dtype_kind_of(to) == STK_KIND_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - stk_dtype_bits(to) + has_sign);
    x = with(c, VPMAXSD, with(c, VPMINSD, truncated(c, x), highest), has_sign ? ~highest : 0);
  }
  c->wide = false;
  if (to == STK_F32) {
    x = lane_unary(c, from == STK_F64 ? VCVTPD2PS : from == STK_I64 ? VCVTQQ2PS : VCVTUQQ2PS, x, 0);
    x = lane_unary(c, VPMOVZXDQ, x, 0);
  }
  return lane_unary(c, VPERMILPS, x, LOW_HALVES_TWICE);
}
