/* Integer arithmetic that keeps the range of each value. Ranges remove most of what JAX wraps
 * around an index or a division: clamps, and corrections for negative numbers. */
#include "base/util.h"
#include "codegen/x86/scalar/code.h"

static const scalar_range any = {INT64_MIN, INT64_MAX};

static scalar_range range_of(const scalar_code *c, scalar v) { return scalar_at(c, v)->range; }
static bool is_signed(stk_dtype dtype) { return stk_dtype_kind_of(dtype) == STK_KIND_SIGNED; }
static bool is_natural(const scalar_code *c, scalar v) { return range_of(c, v).lowest >= 0; }
static int64_t value_of(const scalar_code *c, scalar v) { return (int64_t)scalar_at(c, v)->bits; }
static bool is_power_of_two(int64_t x) { return x > 0 && (x & (x - 1)) == 0; }

static bool equals(const scalar_code *c, scalar v, int64_t value) {
  return scalar_is_constant(c, v) && value_of(c, v) == value;
}

static bool within(scalar_range inner, scalar_range outer) {
  return inner.lowest >= outer.lowest && inner.highest <= outer.highest;
}

static scalar add(scalar_code *c, scalar_op op) {
  return op.range.lowest == op.range.highest ? scalar_number(c, op.range.lowest)
                                             : scalar_add(c, op);
}

/* Notes what is known of a value besides. */
static scalar narrow(scalar_code *c, scalar v, int64_t lowest, int64_t highest) {
  scalar_range *range = &scalar_at(c, v)->range;
  scalar_range both = {stk_max(range->lowest, lowest), stk_min(range->highest, highest)};
  if (both.lowest <= both.highest) *range = both;
  return v;
}

/* ---- Single instructions ---- */

/* Returns false if the result has wrapped around. */
static bool evaluate(int opcode, int64_t a, int64_t b, int64_t *result) {
  switch (opcode) {
    case X86_ADD: return !__builtin_add_overflow(a, b, result);
    case X86_SUB: return !__builtin_sub_overflow(a, b, result);
    case X86_IMUL: return !__builtin_mul_overflow(a, b, result);
    default: *result = opcode == X86_AND ? a & b : opcode == X86_OR ? a | b : a ^ b; return true;
  }
}

static scalar_range range_of_result(int opcode, scalar_range a, scalar_range b) {
  if (opcode == X86_AND && (a.lowest >= 0 || b.lowest >= 0))
    return (scalar_range){
        0, stk_min(a.lowest >= 0 ? a.highest : INT64_MAX, b.lowest >= 0 ? b.highest : INT64_MAX)};
  if (opcode == X86_AND || opcode == X86_OR || opcode == X86_XOR) {
    int64_t largest = stk_max(stk_max(a.highest, ~a.lowest), stk_max(b.highest, ~b.lowest));
    int64_t ones = (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)largest | 1));
    return (scalar_range){a.lowest < 0 || b.lowest < 0 ? ~ones : 0, ones};
  }
  scalar_range result = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t x = 0;
    if (!evaluate(opcode, corner & 1 ? a.highest : a.lowest, corner & 2 ? b.highest : b.lowest, &x))
      return any;
    result = (scalar_range){stk_min(result.lowest, x), stk_max(result.highest, x)};
  }
  return result;
}

/* Uses a 32-bit instruction where that spares an extension. */
static scalar add_sized(scalar_code *c, scalar_op op, stk_dtype dtype) {
  scalar_range unsigned32 = scalar_range_of_type(STK_U32);
  op.size = dtype == STK_U32 ? 4 : 8;
  if (op.size == 4 && !within(op.range, unsigned32)) op.range = unsigned32;
  return scalar_wrap(c, add(c, op), dtype);
}

/* By less than the type's width. */
static scalar shift(scalar_code *c, scalar_shift_kind how, scalar x, scalar count,
                    stk_dtype dtype) {
  if (equals(c, count, 0)) return scalar_wrap(c, x, dtype);
  scalar_op op = {SCALAR_SHIFT, (int)how, .args = {x, count}, .range = any};
  if (scalar_is_constant(c, count)) {
    int by = (int)(value_of(c, count) & 63);
    scalar_range from = range_of(c, x);
    if (how == SHIFT_LEFT && by < 63)
      op.range =
          range_of_result(X86_IMUL, from, (scalar_range){INT64_C(1) << by, INT64_C(1) << by});
    else if (how == SHIFT_SIGNED || (how == SHIFT_RIGHT && from.lowest >= 0))
      op.range = (scalar_range){from.lowest >> by, from.highest >> by};
    else if (how == SHIFT_RIGHT && by)
      op.range = (scalar_range){0, (int64_t)(UINT64_MAX >> by)};
  }
  return add_sized(c, op, dtype);
}

static scalar shift_by(scalar_code *c, scalar_shift_kind how, scalar x, int count) {
  return shift(c, how, x, scalar_number(c, count), STK_I64);
}

static scalar as_rotation(scalar_code *c, scalar a, scalar b, stk_dtype dtype) {
  const scalar_op left = *scalar_at(c, a), right = *scalar_at(c, b);
  if (dtype != STK_U32 && dtype != STK_U64) return 0;
  int size = (int)stk_dtype_size(dtype);
  bool matches = left.kind == SCALAR_SHIFT && left.opcode == SHIFT_LEFT && left.size == size &&
                 right.kind == SCALAR_SHIFT && right.opcode == SHIFT_RIGHT && right.size == size &&
                 left.args[0] == right.args[0] && scalar_is_constant(c, left.args[1]) &&
                 equals(c, right.args[1], 8 * size - value_of(c, left.args[1]));
  return matches ? shift(c, ROTATE_LEFT, left.args[0], left.args[1], dtype) : 0;
}

static scalar binary(scalar_code *c, int opcode, scalar a, scalar b, stk_dtype dtype) {
  int64_t value = value_of(c, b);
  bool known = scalar_is_constant(c, b);
  if (scalar_is_constant(c, a) && known) {
    evaluate(opcode, value_of(c, a), value, &value);
    return scalar_constant(c, dtype, (uint64_t)value);
  }
  if (scalar_is_constant(c, a) && opcode != X86_SUB) return binary(c, opcode, b, a, dtype);
  scalar_op op = {SCALAR_INTEGER, opcode, .args = {a, b},
                  .range = range_of_result(opcode, range_of(c, a), range_of(c, b))};
  if (known && opcode == X86_AND) {
    if (value >= 0 && (value & (int64_t)((uint64_t)value + 1)) == 0 &&
        within(range_of(c, a), (scalar_range){0, value}))
      return a;
  } else if (known && opcode == X86_IMUL) {
    if (is_power_of_two(value))
      return shift(c, SHIFT_LEFT, a, scalar_number(c, __builtin_ctzll((uint64_t)value)), dtype);
    if (value == 3 || value == 5 || value == 9)
      op =
          (scalar_op){SCALAR_SCALED_SUM, .args = {a, a}, .immediate = value - 1, .range = op.range};
  } else if (known && value == 0) {
    return scalar_wrap(c, a, dtype);
  }
  scalar rotated = opcode == X86_OR ? as_rotation(c, a, b, dtype) : 0;
  if (opcode == X86_OR && !rotated) rotated = as_rotation(c, b, a, dtype);
  return rotated ? rotated : add_sized(c, op, dtype);
}

scalar scalar_integer(scalar_code *c, int opcode, scalar a, scalar b) {
  return binary(c, opcode, a, b, STK_I64);
}

static scalar with(scalar_code *c, int opcode, scalar a, int64_t b) {
  return scalar_integer(c, opcode, a, scalar_number(c, b));
}

scalar scalar_wrap(scalar_code *c, scalar x, stk_dtype dtype) {
  scalar_range range = scalar_range_of_type(dtype);
  if (within(range_of(c, x), range)) return x;
  if (scalar_is_constant(c, x)) return scalar_constant(c, dtype, scalar_at(c, x)->bits);
  return scalar_add(c, (scalar_op){SCALAR_EXTEND, .dtype = dtype, .args = {x}, .range = range});
}

/* ---- Conditions ---- */

static x86_condition opposite(int condition) { return (x86_condition)(condition ^ 1); }

/* The same condition with its operands exchanged. */
static x86_condition mirrored(x86_condition condition) {
  if (condition == X86_EQUAL || condition == X86_NOT_EQUAL) return condition;
  return (x86_condition)(condition >= X86_LESS ? X86_LESS + X86_GREATER - condition
                                               : X86_BELOW + X86_ABOVE - condition);
}

static bool always(x86_condition condition, scalar_range a, scalar_range b) {
  switch (condition) {
    case X86_EQUAL: return a.lowest == b.highest && a.highest == b.lowest;
    case X86_NOT_EQUAL: return a.highest < b.lowest || b.highest < a.lowest;
    case X86_LESS: return a.highest < b.lowest;
    case X86_NOT_GREATER: return a.highest <= b.lowest;
    case X86_GREATER: return a.lowest > b.highest;
    case X86_NOT_LESS: return a.lowest >= b.highest;
    default: return false;
  }
}

scalar scalar_compare(scalar_code *c, x86_condition condition, scalar a, scalar b) {
  if (scalar_is_constant(c, a) && !scalar_is_constant(c, b))
    return scalar_compare(c, mirrored(condition), b, a);
  if (is_natural(c, a) && is_natural(c, b)) {
    if (condition == X86_BELOW || condition == X86_NOT_BELOW) condition += X86_LESS - X86_BELOW;
    if (condition == X86_ABOVE || condition == X86_NOT_ABOVE) condition += X86_GREATER - X86_ABOVE;
  }
  if (always(condition, range_of(c, a), range_of(c, b))) return scalar_number(c, true);
  if (always(opposite(condition), range_of(c, a), range_of(c, b))) return scalar_number(c, false);
  const scalar_op first = *scalar_at(c, a);
  if (within(first.range, (scalar_range){0, 1}) && (equals(c, b, 0) || equals(c, b, 1))) {
    if (condition == (equals(c, b, 1) ? X86_EQUAL : X86_NOT_EQUAL)) return a;
    if (first.kind == SCALAR_COMPARE && (condition == X86_EQUAL || condition == X86_NOT_EQUAL))
      return scalar_compare(c, opposite(first.opcode), first.args[0], first.args[1]);
  }
  return add(c, (scalar_op){SCALAR_COMPARE, (int)condition, .args = {a, b}, .range = {0, 1}});
}

static scalar is(scalar_code *c, scalar a, x86_condition condition, int64_t b) {
  return scalar_compare(c, condition, a, scalar_number(c, b));
}

/* An operation that makes the comparison again, which costs less than to test its result. */
static scalar_op on_flags(scalar_code *c, scalar_kind kind, scalar condition) {
  const scalar_op test = *scalar_at(c, condition);
  if (test.kind == SCALAR_COMPARE)
    return (scalar_op){kind, test.opcode, .args = {test.args[0], test.args[1]}};
  return (scalar_op){kind, X86_NOT_EQUAL, .args = {condition, scalar_number(c, 0)}};
}

scalar scalar_select(scalar_code *c, scalar condition, scalar a, scalar b) {
  if (scalar_is_constant(c, condition) || a == b) return equals(c, condition, 0) ? b : a;
  scalar_op op = on_flags(c, SCALAR_SELECT, condition);
  op.args[2] = a;
  op.args[3] = b;
  op.range = (scalar_range){stk_min(range_of(c, a).lowest, range_of(c, b).lowest),
                            stk_max(range_of(c, a).highest, range_of(c, b).highest)};
  return add(c, op);
}

void scalar_branch_unless(scalar_code *c, scalar condition, int label) {
  scalar_op op = on_flags(c, SCALAR_BRANCH, condition);
  op.opcode = (int)opposite(op.opcode);
  op.label = label;
  scalar_add(c, op);
}

void scalar_assume(scalar_code *c, scalar condition, scalar first) {
  if (condition < first) return;
  const scalar_op test = *scalar_at(c, condition);
  for (int side = 0; side < 2; side++) {
    scalar x = test.args[side];
    if (test.kind == SCALAR_INTEGER && test.opcode == X86_AND &&
        within(range_of(c, x), (scalar_range){0, 1}))
      scalar_assume(c, x, first);
    if (test.kind != SCALAR_COMPARE || x < first || scalar_at(c, x)->kind != SCALAR_PARAM) continue;
    x86_condition holds = side ? mirrored((x86_condition)test.opcode) : (x86_condition)test.opcode;
    scalar_range other = range_of(c, test.args[!side]);
    if (holds == X86_LESS || holds == X86_NOT_GREATER)
      narrow(c, x, INT64_MIN, other.highest - (holds == X86_LESS && other.highest > INT64_MIN));
    if (holds == X86_GREATER || holds == X86_NOT_LESS)
      narrow(c, x, other.lowest + (holds == X86_GREATER && other.lowest < INT64_MAX), INT64_MAX);
  }
}

/* ---- Division ---- */

static scalar double_width(scalar_code *c, int how, int half, scalar a, scalar b) {
  return scalar_add(c, (scalar_op){SCALAR_DOUBLE_WIDTH, how, .args = {a, b}, .immediate = half});
}

/* For x up to 2^63: a product with the reciprocal, rounded up (Granlund and Montgomery, 1994). */
static scalar divide_natural(scalar_code *c, scalar x, int64_t divisor) {
  int bits = 64 - __builtin_clzll((uint64_t)divisor - 1);
  if (is_power_of_two(divisor)) return shift_by(c, SHIFT_RIGHT, x, bits);
  uint64_t reciprocal = (uint64_t)(((unsigned __int128)1 << (63 + bits)) / (uint64_t)divisor) + 1;
  scalar high = double_width(c, UNSIGNED_PRODUCT, RDX, x, scalar_number(c, (int64_t)reciprocal));
  return shift_by(c, SHIFT_RIGHT, high, bits - 1);
}

static scalar negated_if(scalar_code *c, scalar x, scalar all_ones) {
  return scalar_integer(c, X86_SUB, scalar_integer(c, X86_XOR, x, all_ones), all_ones);
}

/* The divisor is at least 2. */
static scalar divide_by_constant(scalar_code *c, bool wants_rest, scalar x, int64_t divisor,
                                 bool has_sign) {
  scalar_range range = range_of(c, x);
  bool natural = !has_sign || range.lowest >= 0;
  if (natural && wants_rest && is_power_of_two(divisor)) return with(c, X86_AND, x, divisor - 1);
  scalar quotient = 0;
  if (natural) {
    quotient = divide_natural(c, x, divisor);
  } else if (is_power_of_two(divisor)) {
    /* A negative number is first raised by divisor - 1, so that the shift rounds toward zero. */
    scalar raise = with(c, X86_AND, shift_by(c, SHIFT_SIGNED, x, 63), divisor - 1);
    quotient = shift_by(c, SHIFT_SIGNED, scalar_integer(c, X86_ADD, x, raise),
                        __builtin_ctzll((uint64_t)divisor));
  } else {
    scalar negative = shift_by(c, SHIFT_SIGNED, x, 63);
    quotient = negated_if(c, divide_natural(c, negated_if(c, x, negative), divisor), negative);
  }
  if (has_sign || range.lowest >= 0)
    narrow(c, quotient, range.lowest / divisor, range.highest / divisor);
  if (!wants_rest) return quotient;
  scalar rest = scalar_integer(c, X86_SUB, x, with(c, X86_IMUL, quotient, divisor));
  return narrow(c, rest, natural ? 0 : 1 - divisor, divisor - 1);
}

static scalar divide(scalar_code *c, bool wants_rest, scalar a, scalar b, stk_dtype dtype) {
  bool has_sign = is_signed(dtype);
  int64_t divisor = scalar_is_constant(c, b) ? value_of(c, b) : 0;
  if (divisor >= 2 && (has_sign || is_natural(c, a) || is_power_of_two(divisor)))
    return divide_by_constant(c, wants_rest, a, divisor, has_sign);
  /* The instruction traps on these two. */
  scalar by_zero = is(c, b, X86_EQUAL, 0);
  scalar by_minus_one = has_sign ? is(c, b, X86_EQUAL, -1) : scalar_number(c, false);
  scalar safe =
      scalar_select(c, scalar_integer(c, X86_OR, by_zero, by_minus_one), scalar_number(c, 1), b);
  scalar result = double_width(c, has_sign ? SIGNED_DIVISION : UNSIGNED_DIVISION,
                               wants_rest ? RDX : RAX, a, safe);
  if (!wants_rest)
    result =
        scalar_select(c, by_minus_one, scalar_integer(c, X86_SUB, scalar_number(c, 0), a), result);
  return scalar_wrap(c, scalar_select(c, by_zero, wants_rest ? a : scalar_number(c, -1), result),
                     dtype);
}

/* ---- The ops ---- */

/* A count outside the type's width shifts everything out. */
static scalar shift_any_count(scalar_code *c, scalar_shift_kind how, scalar x, scalar count,
                              stk_dtype dtype) {
  int bits = stk_dtype_bits(dtype);
  stk_dtype other_sign =
      (stk_dtype)(is_signed(dtype) ? dtype + (STK_U8 - STK_I8) : dtype - (STK_U8 - STK_I8));
  if (how != SHIFT_LEFT && (how == SHIFT_SIGNED) != is_signed(dtype))
    x = scalar_wrap(c, x, other_sign);
  scalar inside = is(c, count, X86_BELOW, bits);
  if (how == SHIFT_SIGNED)
    return scalar_wrap(
        c, shift(c, how, x, scalar_select(c, inside, count, scalar_number(c, bits - 1)), STK_I64),
        dtype);
  return scalar_select(c, inside, shift(c, how, x, count, dtype), scalar_number(c, 0));
}

static scalar extreme(scalar_code *c, bool greater, scalar a, scalar b, stk_dtype dtype) {
  x86_condition less = is_signed(dtype) ? X86_LESS : X86_BELOW;
  scalar_range x = range_of(c, a), y = range_of(c, b);
  scalar chosen = scalar_select(c, scalar_compare(c, greater ? less : mirrored(less), a, b), b, a);
  if (dtype == STK_U64) return chosen;
  return greater ? narrow(c, chosen, stk_max(x.lowest, y.lowest), INT64_MAX)
                 : narrow(c, chosen, INT64_MIN, stk_min(x.highest, y.highest));
}

static x86_condition condition_for(stk_comparison comparison, stk_dtype dtype) {
  if (comparison == STK_EQ || comparison == STK_NE)
    return comparison == STK_EQ ? X86_EQUAL : X86_NOT_EQUAL;
  if (comparison == STK_LT) return is_signed(dtype) ? X86_LESS : X86_BELOW;
  return is_signed(dtype) ? X86_NOT_GREATER : X86_NOT_ABOVE;
}

scalar scalar_integer_op(scalar_code *c, const stk_instr *instr, stk_dtype dtype, scalar a,
                         scalar b) {
  switch (instr->op) {
    case STK_OP_ADD: return binary(c, dtype == STK_BOOL ? X86_OR : X86_ADD, a, b, dtype);
    case STK_OP_SUBTRACT: return binary(c, X86_SUB, a, b, dtype);
    case STK_OP_MULTIPLY: return binary(c, X86_IMUL, a, b, dtype);
    case STK_OP_AND: return binary(c, X86_AND, a, b, dtype);
    case STK_OP_OR: return binary(c, X86_OR, a, b, dtype);
    case STK_OP_XOR: return binary(c, X86_XOR, a, b, dtype);
    case STK_OP_NOT:
      return dtype == STK_BOOL ? is(c, a, X86_EQUAL, 0)
                               : binary(c, X86_XOR, a, scalar_number(c, -1), dtype);
    case STK_OP_NEGATE: return binary(c, X86_SUB, scalar_number(c, 0), a, dtype);
    case STK_OP_ABS:
      return scalar_select(c, is(c, a, X86_LESS, 0),
                           binary(c, X86_SUB, scalar_number(c, 0), a, dtype), a);
    case STK_OP_SIGN: {
      scalar positive = is(c, a, X86_GREATER, 0);
      return scalar_integer(c, X86_OR, positive, shift_by(c, SHIFT_SIGNED, a, 63));
    }
    case STK_OP_SHIFT_LEFT: return shift_any_count(c, SHIFT_LEFT, a, b, dtype);
    case STK_OP_SHIFT_RIGHT_LOGICAL: return shift_any_count(c, SHIFT_RIGHT, a, b, dtype);
    case STK_OP_SHIFT_RIGHT_ARITHMETIC: return shift_any_count(c, SHIFT_SIGNED, a, b, dtype);
    case STK_OP_DIVIDE:
    case STK_OP_REMAINDER: return divide(c, instr->op == STK_OP_REMAINDER, a, b, dtype);
    case STK_OP_MAXIMUM:
    case STK_OP_MINIMUM: return extreme(c, instr->op == STK_OP_MAXIMUM, a, b, dtype);
    case STK_OP_COMPARE: return scalar_compare(c, condition_for(instr->comparison, dtype), a, b);
    case STK_OP_CONVERT:
      if (instr->dtype == STK_BOOL) return is(c, a, X86_NOT_EQUAL, 0);
      return instr->dtype <= STK_U64 ? scalar_wrap(c, a, instr->dtype) : 0;
    default: return 0;
  }
}
