/* Translates a loop's instructions to operations on lanes. */
#include "codegen/x86/lanes.h"

#include "plan/loop.h"

#define SIGN_BIT 0x80000000U

lane_value lane_add(lane_code *c, lane_op op) {
  op.wide |= c->wide && op.kind != LANE_SELECT_WHERE;
  STK_PUSH(c->arena, c->ops, op);
  return c->ops.count - 1;
}

lane_value lane_bits(lane_code *c, uint64_t bits) {
  return lane_add(c,
                  (lane_op){LANE_CONSTANT, .bits = c->wide ? bits : bits << 32 | (uint32_t)bits});
}

lane_value lane_float(lane_code *c, float value) {
  uint64_t bits = stk_f32_bits(value);
  if (c->wide) memcpy(&bits, &(double){value}, sizeof bits);
  return lane_bits(c, bits);
}

int lane_opcode(const lane_code *c, int opcode) {
  if (!c->wide) return opcode;
  if (opcode == VROUNDPS)
    opcode++;
  else if ((opcode & X86_VECTOR(3, 3, 0)) == X86_VECTOR(1, 0, 0))
    opcode |= X86_VECTOR(0, 1, 0);
  else
    return opcode; /* it only moves bits */
  return c->vector_bytes == 64 ? opcode | X86_WIDE : opcode;
}

lane_value lane_unary(lane_code *c, int opcode, lane_value a, int immediate) {
  return lane_add(c, (lane_op){LANE_UNARY, opcode, immediate, 1, .args = {a}});
}

lane_value lane_binary(lane_code *c, int opcode, lane_value a, lane_value b) {
  /* Only the second operand can stay in memory. */
  bool swap = c->ops.items[a].kind == LANE_CONSTANT && (opcode == VADDPS || opcode == VMULPS);
  return lane_add(c, (lane_op){LANE_BINARY, opcode, 0, 2, .args = {swap ? b : a, swap ? a : b}});
}

lane_value lane_compare(lane_code *c, int opcode, int predicate, lane_value a, lane_value b) {
  return lane_add(c, (lane_op){LANE_COMPARE, opcode, predicate, 2, .args = {a, b}});
}

lane_value lane_select(lane_code *c, lane_value condition, lane_value a, lane_value b) {
  const lane_op test = c->ops.items[condition];
  /* AVX-512 compares into a mask register, which a blend can use as it is. */
  if (c->vector_bytes == 64 && test.kind == LANE_COMPARE)
    return lane_add(c, (lane_op){LANE_SELECT_WHERE, test.opcode, test.immediate, 4,
                                 .args = {a, b, test.args[0], test.args[1]}, .wide = test.wide});
  return lane_add(c, (lane_op){LANE_SELECT, .arg_count = 3, .args = {a, b, condition}});
}

lane_value lane_multiply_add(lane_code *c, lane_value a, lane_value b, lane_value addend) {
  return lane_add(c, (lane_op){LANE_MULTIPLY_ADD, .arg_count = 3, .args = {a, b, addend}});
}

static lane_value with(lane_code *c, int opcode, lane_value a, uint32_t b) {
  return lane_binary(c, opcode, a, lane_bits(c, b));
}

static lane_value complement(lane_code *c, lane_value a) {
  return lane_binary(c, VPXOR, a, lane_bits(c, UINT64_MAX));
}

static lane_value fail(lane_code *c) {
  c->failed = true;
  return lane_bits(c, 0);
}

static bool is_signed(stk_dtype dtype) { return stk_dtype_kind_of(dtype) == STK_KIND_SIGNED; }
static bool is_float(stk_dtype dtype) { return stk_dtype_kind_of(dtype) == STK_KIND_FLOAT; }

static lane_value extend(lane_code *c, lane_value x, stk_dtype dtype, bool with_sign) {
  uint32_t spare = 32 - (uint32_t)stk_dtype_bits(dtype);
  if (spare == 0 || dtype == STK_BOOL) return x;
  return with_sign ? with(c, VPSRAVD, with(c, VPSLLVD, x, spare), spare)
                   : with(c, VPAND, x, UINT32_MAX >> spare);
}

static lane_value wrap(lane_code *c, lane_value x, stk_dtype dtype) {
  return extend(c, x, dtype, is_signed(dtype));
}

static lane_value convert(lane_code *c, lane_value x, stk_dtype from, stk_dtype to);

/* Of unsigned lanes, for a divisor other than 0. An estimate by floats errs low by a millionth, so
 * after a second one on what is left, the quotient is at most 1 short. */
static lane_value unsigned_quotient(lane_code *c, lane_value a, lane_value b) {
  lane_value inverse =
      lane_binary(c, VDIVPS, lane_float(c, 1 - 0x1p-21F), convert(c, b, STK_U32, STK_F32));
  lane_value half = lane_unary(c, VCVTDQ2PS, with(c, VPSRLVD, a, 1), 0);
  lane_value first =
      with(c, VPSLLVD, lane_unary(c, VCVTTPS2DQ, lane_binary(c, VMULPS, half, inverse), 0), 1);
  lane_value rest = lane_binary(c, VPSUBD, a, lane_binary(c, VPMULLD, first, b));
  lane_value second = lane_unary(
      c, VCVTTPS2DQ, lane_binary(c, VMULPS, convert(c, rest, STK_U32, STK_F32), inverse), 0);
  rest = lane_binary(c, VPSUBD, rest, lane_binary(c, VPMULLD, second, b));
  lane_value is_short = lane_compare(c, VPCMPEQD, 0, lane_binary(c, VPMINUD, rest, b), b);
  return lane_binary(c, VPSUBD, lane_binary(c, VPADDD, first, second), is_short);
}

/* Division by 0 gives all ones. */
static lane_value quotient(lane_code *c, bool has_sign, lane_value a, lane_value b) {
  lane_value by_zero = lane_compare(c, VPCMPEQD, 0, b, lane_bits(c, 0));
  if (!has_sign) return lane_binary(c, VPOR, unsigned_quotient(c, a, b), by_zero);
  lane_value negative = with(c, VPSRAVD, lane_binary(c, VPXOR, a, b), 31);
  a = lane_unary(c, VPABSD, a, 0);
  lane_value size = unsigned_quotient(c, a, lane_unary(c, VPABSD, b, 0));
  return lane_binary(
      c, VPOR, lane_binary(c, VPSUBD, lane_binary(c, VPXOR, size, negative), negative), by_zero);
}

static lane_value integer_op(lane_code *c, stk_opcode op, stk_dtype dtype, lane_value a,
                             lane_value b) {
  bool has_sign = is_signed(dtype);
  if (dtype == STK_BOOL && op == STK_OP_ADD) op = STK_OP_OR;
  if (dtype == STK_BOOL && op == STK_OP_MULTIPLY) op = STK_OP_AND;
  switch (op) {
    case STK_OP_ADD: return wrap(c, lane_binary(c, VPADDD, a, b), dtype);
    case STK_OP_SUBTRACT: return wrap(c, lane_binary(c, VPSUBD, a, b), dtype);
    case STK_OP_MULTIPLY: return wrap(c, lane_binary(c, VPMULLD, a, b), dtype);
    case STK_OP_DIVIDE: return wrap(c, quotient(c, has_sign, a, b), dtype);
    case STK_OP_REMAINDER:
      return lane_binary(c, VPSUBD, a, lane_binary(c, VPMULLD, quotient(c, has_sign, a, b), b));
    case STK_OP_SIGN:
      return has_sign ? with(c, VPMAXSD, with(c, VPMINSD, a, 1), UINT32_MAX) : fail(c);
    case STK_OP_NEGATE: return wrap(c, lane_binary(c, VPSUBD, lane_bits(c, 0), a), dtype);
    case STK_OP_ABS: return wrap(c, lane_unary(c, VPABSD, a, 0), dtype);
    case STK_OP_MAXIMUM: return lane_binary(c, has_sign ? VPMAXSD : VPMAXUD, a, b);
    case STK_OP_MINIMUM: return lane_binary(c, has_sign ? VPMINSD : VPMINUD, a, b);
    case STK_OP_AND: return lane_binary(c, VPAND, a, b);
    case STK_OP_OR: return lane_binary(c, VPOR, a, b);
    case STK_OP_XOR: return lane_binary(c, VPXOR, a, b);
    case STK_OP_NOT: return wrap(c, complement(c, a), dtype);
    case STK_OP_SHIFT_LEFT: return wrap(c, lane_binary(c, VPSLLVD, a, b), dtype);
    case STK_OP_SHIFT_RIGHT_LOGICAL:
      if (!has_sign) return lane_binary(c, VPSRLVD, a, b);
      return wrap(c, lane_binary(c, VPSRLVD, extend(c, a, dtype, false), b), dtype);
    case STK_OP_SHIFT_RIGHT_ARITHMETIC:
      return wrap(c, lane_binary(c, VPSRAVD, extend(c, a, dtype, true), b), dtype);
    default: return fail(c);
  }
}

static lane_value compare(lane_code *c, stk_comparison how, stk_dtype dtype, lane_value a,
                          lane_value b) {
  static const int predicates[] = {
      [STK_EQ] = CMP_EQ, [STK_NE] = CMP_NE, [STK_LT] = CMP_LT, [STK_LE] = CMP_LE};
  if (is_float(dtype)) return lane_compare(c, VCMPPS, predicates[how], a, b);
  if (how == STK_NE) return complement(c, compare(c, STK_EQ, dtype, a, b));
  if (how == STK_LE) return complement(c, compare(c, STK_LT, dtype, b, a));
  if (how == STK_EQ) return lane_compare(c, VPCMPEQD, 0, a, b);
  if (dtype == STK_BOOL) return lane_binary(c, VPAND, complement(c, a), b);
  if (dtype == STK_U32) {
    a = with(c, VPXOR, a, SIGN_BIT);
    b = with(c, VPXOR, b, SIGN_BIT);
  }
  return lane_compare(c, VPCMPGTD, 0, b, a);
}

static lane_value round_to_bfloat(lane_code *c, lane_value x) {
  lane_value odd = with(c, VPAND, with(c, VPSRLVD, x, 16), 1);
  lane_value rounded = lane_binary(c, VPADDD, with(c, VPADDD, x, 0x7fff), odd);
  lane_value quiet = with(c, VPOR, x, 0x400000);
  lane_value chosen = lane_select(c, lane_compare(c, VCMPPS, CMP_UNORDERED, x, x), quiet, rounded);
  return with(c, VPAND, chosen, 0xffff0000);
}

static lane_value float_to_integer(lane_code *c, lane_value x, stk_dtype to) {
  if (to == STK_U32) return fail(c);
  /* Out of range, the instruction gives the lowest value, whose complement is the highest. */
  lane_value whole = lane_unary(c, VCVTTPS2DQ, x, 0);
  whole = lane_binary(c, VPXOR, whole, lane_compare(c, VCMPPS, CMP_LE, lane_float(c, 0x1p31F), x));
  whole = lane_select(c, lane_compare(c, VCMPPS, CMP_ORDERED, x, x), whole, lane_bits(c, 0));
  if (to == STK_I32) return whole;
  uint32_t highest = UINT32_MAX >> (32 - stk_dtype_bits(to) + is_signed(to));
  return with(c, VPMAXSD, with(c, VPMINSD, whole, highest), is_signed(to) ? ~highest : 0);
}

static lane_value convert(lane_code *c, lane_value x, stk_dtype from, stk_dtype to) {
  if (to == STK_BOOL) return compare(c, STK_NE, from, x, lane_bits(c, 0));
  if (from == STK_BOOL)
    return lane_binary(c, VPAND, x, is_float(to) ? lane_float(c, 1) : lane_bits(c, 1));
  if (to == STK_BF16) return round_to_bfloat(c, x);
  if (to == STK_F16) return lane_add(c, (lane_op){LANE_ROUND_TO_HALF, .arg_count = 1, .args = {x}});
  if (is_float(from)) return to == STK_F32 ? x : float_to_integer(c, x, to);
  if (to != STK_F32) return wrap(c, x, to);
  if (from != STK_U32) return lane_unary(c, VCVTDQ2PS, x, 0);
  lane_value high = lane_unary(c, VCVTDQ2PS, with(c, VPSRLVD, x, 16), 0);
  lane_value low = lane_unary(c, VCVTDQ2PS, with(c, VPAND, x, 0xffff), 0);
  return lane_multiply_add(c, high, lane_float(c, 65536), low);
}

static bool is_wide(stk_dtype dtype) { return stk_dtype_size(dtype) == 8; }

static lane_value any_conversion(lane_code *c, const stk_instr *instr, lane_value x,
                                 stk_dtype from) {
  stk_dtype to = instr->dtype;
  if (to == STK_BOOL && is_wide(from) && !is_float(from))
    return lane_wide_integer_op(c, &(stk_instr){.op = STK_OP_COMPARE, .comparison = STK_NE}, from,
                                x, lane_bits(c, 0));
  if (from == STK_BOOL) c->wide = is_wide(to);
  if (from == STK_BOOL || to == STK_BOOL || (!is_wide(from) && !is_wide(to)))
    return convert(c, x, from, to);
  return is_wide(to) ? lane_widen(c, x, from, to) : wrap(c, lane_narrow(c, x, from, to), to);
}

static lane_value apply(lane_code *c, const stk_loop *loop, const stk_instr *instr,
                        const lane_value *values) {
  stk_dtype from = loop->instrs.items[instr->args[0]].dtype;
  lane_value a = values[instr->args[0]], b = values[instr->args[1]];
  c->wide = is_wide(from);
  switch (instr->op) {
    case STK_OP_SELECT: return lane_select(c, a, b, values[instr->args[2]]);
    case STK_OP_FMA: return lane_multiply_add(c, a, b, values[instr->args[2]]);
    case STK_OP_CONVERT: return any_conversion(c, instr, a, from);
    case STK_OP_BITCAST_CONVERT: return stk_dtype_bits(from) >= 32 ? a : fail(c);
    default: break;
  }
  if (c->wide && !is_float(from)) return lane_wide_integer_op(c, instr, from, a, b);
  if (instr->op == STK_OP_COMPARE) return compare(c, instr->comparison, from, a, b);
  return is_float(from) ? lane_float_op(c, instr, a, b) : integer_op(c, instr->op, from, a, b);
}

static uint64_t constant_lane(stk_dtype dtype, uint64_t bits) {
  switch (dtype) {
    case STK_BOOL: return 0 - bits;
    case STK_I8: return (bits ^ 0x80) - 0x80;
    case STK_I16: return (bits ^ 0x8000) - 0x8000;
    case STK_F16: return stk_f32_bits(stk_f16_to_f32((uint16_t)bits));
    case STK_BF16: return bits << 16;
    default: return bits;
  }
}

/* Positions are counted in 32 bits. */
static lane_value position(lane_code *c, const stk_loop *loop, int i) {
  const stk_instr *instr = &loop->instrs.items[i];
  stk_span span = {instr->access.offset, instr->access.offset};
  stk_widen_span(&span, loop->rank, loop->dims, instr->access.strides, -1);
  c->failed |= c->wide && (span.lowest < INT32_MIN || span.highest > INT32_MAX);
  lane_value x = lane_add(c, (lane_op){LANE_INDEX, .instr = i});
  return c->wide ? lane_widen(c, x, STK_I32, STK_I64) : x;
}

lane_value lane_translate(lane_code *c, const stk_loop *loop, int i, const lane_value *values) {
  const stk_instr *instr = &loop->instrs.items[i];
  if (c->failed || instr->dtype > STK_F64) return fail(c);
  c->wide = is_wide(instr->dtype);
  switch (instr->kind) {
    case STK_CONSTANT: return lane_bits(c, constant_lane(instr->dtype, instr->bits));
    case STK_INDEX: return position(c, loop, i);
    case STK_APPLY: return apply(c, loop, instr, values);
    default: break;
  }
  lane_value x = lane_add(c, (lane_op){LANE_LOAD, .instr = i});
  if (instr->dtype == STK_BOOL) return lane_binary(c, VPSUBD, lane_bits(c, 0), x);
  return instr->dtype == STK_BF16 ? with(c, VPSLLVD, x, 16) : x;
}

void lane_store(lane_code *c, const stk_loop *loop, int instr, lane_value x) {
  stk_dtype dtype = loop->instrs.items[instr].dtype;
  c->wide = is_wide(dtype);
  if (c->failed) return;
  if (dtype == STK_BOOL || dtype == STK_BF16) x = with(c, VPSRLVD, x, dtype == STK_BOOL ? 31 : 16);
  if (is_signed(dtype) && !c->wide)
    x = extend(c, x, dtype, false); /* AVX2 narrows with saturation */
  lane_add(c, (lane_op){LANE_STORE, .arg_count = 1, .args = {x}, .instr = instr});
}

lane_value lane_identity(lane_code *c, const stk_instr *fold) {
  c->wide = is_wide(fold->dtype);
  return lane_bits(c, fold->bits);
}

lane_value lane_fold(lane_code *c, const stk_instr *fold, lane_value totals, lane_value value) {
  if (stk_dtype_size(fold->dtype) < 4) return fail(c);
  c->wide = is_wide(fold->dtype);
  if (c->wide && !is_float(fold->dtype))
    return lane_wide_integer_op(c, fold, fold->dtype, totals, value);
  if (!is_float(fold->dtype)) return integer_op(c, fold->op, fold->dtype, totals, value);
  if (fold->op != STK_OP_MAXIMUM && fold->op != STK_OP_MINIMUM)
    return lane_float_op(c, fold, totals, value);
  /* The shortest chain from one total to the next that still keeps a NaN. */
  lane_value nan = lane_compare(c, VCMPPS, CMP_UNORDERED, value, value);
  return lane_select(c, nan, value,
                     lane_binary(c, fold->op == STK_OP_MAXIMUM ? VMAXPS : VMINPS, value, totals));
}

/* Exchanges neighbouring runs of so many bytes. */
static lane_value swap_runs(lane_code *c, lane_value x, int bytes) {
  enum { SWAP_HALVES = 0x4e, SWAP_NEIGHBOURS = 0xb1 };
  if (bytes < 16) return lane_unary(c, VPERMILPS, x, bytes == 8 ? SWAP_HALVES : SWAP_NEIGHBOURS);
  if (c->vector_bytes == 32)
    return lane_add(c, (lane_op){LANE_BINARY, VPERM2F128, 1, 2, .args = {x, x}});
  int order = bytes == 32 ? SWAP_HALVES : SWAP_NEIGHBOURS;
  return lane_add(c, (lane_op){LANE_BINARY, VSHUFF32X4, order, 2, .args = {x, x}});
}

lane_value lane_fold_across(lane_code *c, const stk_instr *fold, lane_value x, int64_t count) {
  int lane_bytes = c->lane_bytes;
  for (int bytes = c->vector_bytes / 2; bytes >= lane_bytes; bytes /= 2)
    if (bytes / lane_bytes < count) x = lane_fold(c, fold, x, swap_runs(c, x, bytes));
  return x;
}
