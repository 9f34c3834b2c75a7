/* The rules of the elementwise ops. The verifier has already matched their dimensions. */
#include "ir/rules/rules.h"

/* The operands from `first` on have one type, of these kinds, and the result has type `result`. */
static stk_status expect_types(const stk_node *node, int first, unsigned kinds, stk_dtype result) {
  stk_shape shape = stk_rule_in(node, first);
  STK_TRY(stk_expect_kind(shape, kinds));
  for (int i = first + 1; i < node->operand_count; i++) STK_TRY(stk_expect_operand(node, i, shape));
  return stk_expect_result(node, 0, stk_retyped(shape, result));
}

static stk_status closed_over(const stk_node *node, unsigned kinds) {
  return expect_types(node, 0, kinds, stk_rule_in(node, 0).dtype);
}

static stk_status alike(const stk_node *node) { return closed_over(node, STK_BOOLS | STK_NUMBERS); }
static stk_status bits(const stk_node *node) { return closed_over(node, STK_BOOLS | STK_INTEGERS); }
static stk_status integers(const stk_node *node) { return closed_over(node, STK_INTEGERS); }
static stk_status floats(const stk_node *node) { return closed_over(node, STK_FLOATS); }
static stk_status reals(const stk_node *node) {
  return closed_over(node, STK_INTEGERS | STK_FLOATS);
}
static stk_status inexact(const stk_node *node) {
  return closed_over(node, STK_FLOATS | STK_COMPLEXES);
}
static stk_status numbers(const stk_node *node) { return closed_over(node, STK_NUMBERS); }

static stk_status convert(const stk_node *node) {
  return expect_types(node, 0, STK_BOOLS | STK_NUMBERS, stk_rule_out(node, 0).dtype);
}

static stk_status real_part(const stk_node *node) {
  stk_dtype dtype = stk_real_dtype(stk_rule_in(node, 0).dtype);
  return expect_types(node, 0, node->op == STK_OP_ABS ? STK_NUMBERS : STK_FLOATS | STK_COMPLEXES,
                      dtype);
}

static stk_status make_complex(const stk_node *node) {
  stk_dtype part = stk_rule_in(node, 0).dtype;
  STK_REQUIRE(part == STK_F32 || part == STK_F64, "the parts must be float32 or float64");
  return expect_types(node, 0, STK_FLOATS, part == STK_F32 ? STK_C64 : STK_C128);
}

static stk_status is_finite(const stk_node *node) {
  return expect_types(node, 0, STK_FLOATS, STK_BOOL);
}

static stk_status reduce_precision(const stk_node *node) {
  STK_TRY(stk_expect_number(node, STK_ATTR_EXPONENT_BITS, 1, INT32_MAX));
  STK_TRY(stk_expect_number(node, STK_ATTR_MANTISSA_BITS, 0, INT32_MAX));
  return floats(node);
}

static stk_status compare(const stk_node *node) {
  int64_t order = stk_node_int(node, STK_ATTR_COMPARE_TYPE);
  STK_REQUIRE(order == STK_COMPARE_BY_TYPE || order == STK_COMPARE_TOTAL_ORDER,
              "an unknown compare_type");
  STK_TRY(stk_expect_number(node, STK_ATTR_COMPARISON_DIRECTION, STK_EQ, STK_LT));
  return expect_types(node, 0, order ? STK_FLOATS : STK_BOOLS | STK_NUMBERS, STK_BOOL);
}

static stk_status choice(const stk_node *node) {
  STK_TRY(stk_expect_kind(stk_rule_in(node, 0), STK_BOOLS));
  return expect_types(node, 1, STK_BOOLS | STK_NUMBERS, stk_rule_in(node, 1).dtype);
}

const stk_type_rule stk_rule_alike = {.check = alike, .results = 1};
const stk_type_rule stk_rule_bits = {.check = bits, .results = 1};
const stk_type_rule stk_rule_integers = {.check = integers, .results = 1};
const stk_type_rule stk_rule_floats = {.check = floats, .results = 1};
const stk_type_rule stk_rule_reals = {.check = reals, .results = 1};
const stk_type_rule stk_rule_inexact = {.check = inexact, .results = 1};
const stk_type_rule stk_rule_numbers = {.check = numbers, .results = 1};
const stk_type_rule stk_rule_convert = {.check = convert, .results = 1};
const stk_type_rule stk_rule_real_part = {.check = real_part, .results = 1};
const stk_type_rule stk_rule_make_complex = {.check = make_complex, .results = 1};
const stk_type_rule stk_rule_is_finite = {.check = is_finite, .results = 1};
const stk_type_rule stk_rule_reduce_precision = {.check = reduce_precision, .results = 1};
const stk_type_rule stk_rule_compare = {.check = compare, .results = 1};
const stk_type_rule stk_rule_choice = {.check = choice, .results = 1};
