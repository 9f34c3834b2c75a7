/* Translates one op of a loop. Arithmetic on floats is that of the vector loops, on one lane. */
#include "codegen/x86/scalar/code.h"
#include "plan/loop.h"

enum {
  VMOVD_OUT = X86_VECTOR(1, 1, 0x7e),
  VMOVMSKPS = X86_VECTOR(1, 0, 0x50),
  VMOVMSKPD = X86_VECTOR(1, 1, 0x50),
  VCVTPS2PD = X86_VECTOR(1, 0, 0x5a),
  VCVTPD2PS = X86_VECTOR(1, 1, 0x5a),
  VCVTSI2S = 0x2a,
  VCVTTS2SI = 0x2c,
};

static int between_types(stk_dtype real, int byte) {
  return X86_VECTOR(1, real == STK_F32 ? 2 : 3, byte) | X86_WIDE;
}

static scalar transfer(scalar_code *c, scalar_kind kind, int opcode, scalar x) {
  return scalar_add(c, (scalar_op){kind, opcode, .args = {x}, .real = kind != SCALAR_TO_INTEGER});
}

static scalar on_vectors(scalar_code *c, int opcode, scalar a, scalar b, int immediate) {
  return scalar_add(
      c, (scalar_op){SCALAR_BINARY, opcode, .args = {a, b}, .immediate = immediate, .real = true});
}

/* ---- Bools, and the masks that comparing floats gives ---- */

static scalar bool_of_mask(scalar_code *c, scalar mask, stk_dtype compared) {
  scalar signs = transfer(c, SCALAR_TO_INTEGER, compared == STK_F64 ? VMOVMSKPD : VMOVMSKPS, mask);
  return scalar_integer(c, X86_AND, signs, scalar_number(c, 1));
}

/* The mask that a bool was made from, if it is as wide as `dtype`; else 0. */
static scalar mask_behind(const scalar_code *c, scalar condition, stk_dtype dtype) {
  const scalar_op *op = scalar_at(c, condition), *signs = scalar_at(c, op->args[0]);
  if (op->kind != SCALAR_INTEGER || signs->kind != SCALAR_TO_INTEGER) return 0;
  return signs->opcode == VMOVMSKPD || (signs->opcode == VMOVMSKPS && dtype == STK_F32)
             ? signs->args[0]
             : 0;
}

static scalar compare_mask(scalar_code *c, stk_dtype dtype, int predicate, scalar a, scalar b) {
  return on_vectors(c, VCMPPS | (dtype == STK_F64 ? X86_VECTOR(0, 1, 0) : 0), a, b, predicate);
}

static scalar compare_reals(scalar_code *c, stk_dtype dtype, int predicate, scalar a, scalar b) {
  return bool_of_mask(c, compare_mask(c, dtype, predicate, a, b), dtype);
}

static scalar select_reals(scalar_code *c, stk_dtype dtype, scalar condition, scalar a, scalar b) {
  if (scalar_is_constant(c, condition)) return scalar_at(c, condition)->bits ? a : b;
  scalar mask = mask_behind(c, condition, dtype);
  if (!mask)
    mask = transfer(c, SCALAR_FROM_INTEGER, VMOVD | X86_WIDE,
                    scalar_integer(c, X86_SUB, scalar_number(c, 0), condition));
  return scalar_add(c, (scalar_op){SCALAR_BLEND, .args = {a, b, mask}, .real = true});
}

/* ---- Floats ---- */

static lane_value as_lane(scalar_code *c, scalar v) {
  if (scalar_is_constant(c, v)) return lane_bits(&c->lanes, scalar_at(c, v)->bits);
  return lane_add(&c->lanes, (lane_op){LANE_GET, .immediate = v});
}

static scalar from_lane(scalar_code *c, const lane_op *op, const scalar *values) {
  scalar_op made = {.args = {0}, .real = true};
  for (int i = 0; i < op->arg_count; i++) made.args[i] = values[op->args[i]];
  switch (op->kind) {
    case LANE_GET: return op->immediate;
    case LANE_CONSTANT: made.bits = op->bits; break;
    case LANE_MULTIPLY_ADD: made.kind = SCALAR_MULTIPLY_ADD; break;
    case LANE_SELECT: made.kind = SCALAR_BLEND; break;
    case LANE_RARELY: {
      scalar mask = compare_mask(c, STK_F32, op->immediate, made.args[2], made.args[3]);
      made =
          (scalar_op){SCALAR_RARELY, .dtype = STK_F32, .args = {made.args[1], made.args[0], mask},
                      .bits = (uintptr_t)op->kernel, .real = true};
      break;
    }
    default:
      made.kind = op->kind == LANE_UNARY ? SCALAR_UNARY : SCALAR_BINARY;
      made.opcode = lane_opcode(&c->lanes, op->opcode);
      made.immediate = op->immediate;
  }
  return scalar_add(c, made);
}

static scalar real_op(scalar_code *c, const stk_instr *instr, stk_dtype dtype, scalar a, scalar b) {
  enum { MOST_LANE_OPS = 128 };
  static const int predicates[] = {
      [STK_EQ] = CMP_EQ, [STK_NE] = CMP_NE, [STK_LT] = CMP_LT, [STK_LE] = CMP_LE};
  if (instr->op == STK_OP_COMPARE)
    return compare_reals(c, dtype, predicates[instr->comparison], a, b);
  lane_code *lanes = &c->lanes;
  *lanes = (lane_code){c->arena, 16, .wide = dtype == STK_F64, .ops = lanes->ops};
  lanes->ops.count = 0;
  lane_value first = as_lane(c, a);
  lane_value result = lane_float_op(lanes, instr, first, as_lane(c, b));
  if (lanes->failed || result >= MOST_LANE_OPS) return 0;
  scalar values[MOST_LANE_OPS] = {0};
  for (lane_value v = 0; v <= result; v++) values[v] = from_lane(c, &lanes->ops.items[v], values);
  return instr->dtype == STK_BOOL ? bool_of_mask(c, values[result], dtype) : values[result];
}

static scalar real_constant(scalar_code *c, stk_dtype dtype, double value) {
  uint64_t bits = stk_f32_bits((float)value);
  if (dtype == STK_F64) memcpy(&bits, &value, sizeof bits);
  return scalar_constant(c, dtype, bits);
}

/* Saturates, and makes 0 of a NaN. */
static scalar truncated(scalar_code *c, scalar x, stk_dtype from, stk_dtype to) {
  scalar_range range = scalar_range_of_type(to);
  scalar whole = transfer(c, SCALAR_TO_INTEGER, between_types(from, VCVTTS2SI), x);
  scalar above =
      compare_reals(c, from, CMP_LE, real_constant(c, from, (double)range.highest + 1), x);
  scalar below = compare_reals(c, from, CMP_LE, x, real_constant(c, from, (double)range.lowest));
  scalar edge = scalar_select(c, above, scalar_number(c, range.highest), scalar_number(c, 0));
  edge = scalar_select(c, below, scalar_number(c, range.lowest), edge);
  scalar outside = scalar_integer(c, X86_OR, above, below);
  outside = scalar_integer(c, X86_OR, outside, compare_reals(c, from, CMP_UNORDERED, x, x));
  return scalar_wrap(c, scalar_select(c, outside, edge, whole), to);
}

static scalar convert(scalar_code *c, scalar x, stk_dtype from, stk_dtype to) {
  if (from <= STK_U64 && scalar_is_real(to) &&
      (from != STK_U64 || scalar_at(c, x)->range.lowest >= 0))
    return transfer(c, SCALAR_FROM_INTEGER, between_types(to, VCVTSI2S), x);
  if (!scalar_is_real(from)) return 0;
  if (scalar_is_real(to))
    return transfer(c, SCALAR_UNARY, to == STK_F64 ? VCVTPS2PD : VCVTPD2PS, x);
  if (to == STK_BOOL) return compare_reals(c, from, CMP_NE, x, real_constant(c, from, 0));
  return to < STK_U64 ? truncated(c, x, from, to) : 0;
}

static scalar bitcast(scalar_code *c, scalar x, stk_dtype from, stk_dtype to) {
  if (scalar_is_real(to))
    return scalar_is_real(from) ? x : transfer(c, SCALAR_FROM_INTEGER, VMOVD | X86_WIDE, x);
  if (scalar_is_real(from)) x = transfer(c, SCALAR_TO_INTEGER, VMOVD_OUT | X86_WIDE, x);
  return scalar_wrap(c, x, to);
}

/* ---- Any op ---- */

/* Leaves subnormals alone, since they are flushed only while the program runs. */
static scalar fold_constants(scalar_code *c, const stk_instr *instr, stk_dtype from,
                             const scalar *args) {
  _Alignas(8) unsigned char elements[4][8] = {{0}};
  for (int i = 0; i < instr->arg_count; i++) {
    if (!scalar_is_constant(c, args[i]) || stk_is_subnormal(from, scalar_at(c, args[i])->bits))
      return 0;
    memcpy(elements[i], &scalar_at(c, args[i])->bits, sizeof elements[i]);
  }
  instr->kernel(1, elements[0], elements[1], elements[2], elements[3]);
  uint64_t bits = 0;
  memcpy(&bits, elements[3], sizeof bits);
  return stk_is_subnormal(instr->dtype, bits) ? 0 : scalar_constant(c, instr->dtype, bits);
}

static scalar inlined(scalar_code *c, const stk_instr *instr, stk_dtype from, const scalar *args) {
  if (instr->op == STK_OP_SELECT)
    return scalar_is_real(from) ? select_reals(c, from, args[0], args[1], args[2])
                                : scalar_select(c, args[0], args[1], args[2]);
  if (instr->op == STK_OP_FMA && from == STK_F32)
    return scalar_add(
        c, (scalar_op){SCALAR_MULTIPLY_ADD, .args = {args[0], args[1], args[2]}, .real = true});
  if (instr->op == STK_OP_BITCAST_CONVERT) return bitcast(c, args[0], from, instr->dtype);
  if (instr->op == STK_OP_CONVERT && (from > STK_U64 || instr->dtype > STK_U64))
    return convert(c, args[0], from, instr->dtype);
  if (from <= STK_U64) return scalar_integer_op(c, instr, from, args[0], args[1]);
  return scalar_is_real(from) ? real_op(c, instr, from, args[0], args[1]) : 0;
}

scalar scalar_apply(scalar_code *c, const stk_instr *instr, stk_dtype from, const scalar *args) {
  scalar result = fold_constants(c, instr, from, args);
  if (!result) result = inlined(c, instr, from, args);
  if (result) return result;
  return scalar_add(
      c, (scalar_op){SCALAR_KERNEL, .dtype = instr->dtype, .args = {args[0], args[1], args[2]},
                     .bits = (uintptr_t)instr->kernel, .real = scalar_is_real(instr->dtype),
                     .range = scalar_range_of_type(instr->dtype)});
}
