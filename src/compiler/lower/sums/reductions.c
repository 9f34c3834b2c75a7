/* Reductions over whole axes, and the search for an extreme's index. */
#include "compiler/lower/lowering.h"

stk_expr stk_with_initial_value(stk_lowering *l, stk_opcode op, stk_expr totals, stk_expr initial) {
  if (!totals) return NULL;
  stk_dtype dtype = stk_expr_dtype(totals);
  initial = stk_convert(l, initial, dtype);
  if (stk_is_constant(initial, stk_identity(op, dtype))) return totals;
  return stk_apply(l, op, totals, stk_filled(l, initial, stk_loop_elements(totals)), NULL);
}

static stk_expr by_one_op(stk_lowering *l, const bool *reduced) {
  stk_opcode op = stk_combiner_of(l->node->regions.items[0]);
  if (op == STK_OP_COUNT) return NULL;
  stk_dtype dtype = l->node->results[0].shape.dtype;
  stk_term x = stk_operand(l, 0);
  x.expr = stk_convert(l, stk_convert(l, x.expr, dtype), stk_widened(dtype));
  stk_expr totals = op == STK_OP_ADD ? stk_sum_by_terms(l, reduced) : NULL;
  if (!totals) totals = stk_fold(l, op, x, reduced);
  return stk_convert(l, stk_with_initial_value(l, op, totals, stk_operand(l, 1).expr), dtype);
}

static const stk_node *made_by(const stk_value *value, stk_opcode op) {
  return value->node && value->node->op == op ? value->node : NULL;
}

static bool compares(const stk_value *value, stk_comparison comparison, const stk_value *a,
                     const stk_value *b) {
  const stk_node *node = made_by(value, STK_OP_COMPARE);
  return node && node->operands[0] == a && node->operands[1] == b &&
         stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION) == comparison &&
         stk_node_int(node, STK_ATTR_COMPARE_TYPE) != STK_COMPARE_TOTAL_ORDER;
}

/* The condition on which `value` is a rather than b. */
static const stk_node *choice(const stk_value *value, const stk_value *a, const stk_value *b) {
  const stk_node *select = made_by(value, STK_OP_SELECT);
  bool matches = select && select->operands[1] == a && select->operands[2] == b;
  return matches ? made_by(select->operands[0], STK_OP_OR) : NULL;
}

/* Recognises the body of JAX's argmax and argmin, on (a, i) and (b, j):
 *   wins = a > b or a != a
 *   return wins ? a : b, (wins or (a == b and i < j)) ? i : j */
static stk_opcode extreme_sought(const stk_region *body) {
  if (body->params.count != 4) return STK_OP_COUNT;
  stk_value *const *params = body->params.items;
  const stk_value *a = params[0], *i = params[1], *b = params[2], *j = params[3];
  const stk_node *wins = choice(body->results.items[0], a, b);
  const stk_node *index_wins = choice(body->results.items[1], i, j);
  if (!wins || !index_wins || index_wins->operands[0]->node != wins) return STK_OP_COUNT;
  const stk_node *tie = made_by(index_wins->operands[1], STK_OP_AND);
  if (!tie || !compares(tie->operands[0], STK_EQ, a, b) ||
      !compares(tie->operands[1], STK_LT, i, j) || !compares(wins->operands[1], STK_NE, a, a))
    return STK_OP_COUNT;
  if (compares(wins->operands[0], STK_GT, a, b)) return STK_OP_MAXIMUM;
  return compares(wins->operands[0], STK_LT, a, b) ? STK_OP_MINIMUM : STK_OP_COUNT;
}

/* Two plain reductions: the extreme, then the least index at which it, or a NaN, stands. */
static stk_expr index_of_extreme(stk_lowering *l, const bool *reduced) {
  const stk_node *node = l->node;
  stk_opcode op = extreme_sought(node->regions.items[0]);
  stk_ints axes = stk_node_ints(node, STK_ATTR_DIMENSIONS);
  if (op == STK_OP_COUNT || axes.count != 1 || l->values[node->results[0].id].user_count)
    return NULL;
  const stk_node *iota = made_by(node->operands[1], STK_OP_IOTA);
  stk_term x = stk_operand(l, 0), indices = stk_operand(l, 1);
  stk_dtype dtype = stk_widened(x.shape.dtype), index_dtype = node->results[1].shape.dtype;
  stk_dtype own = stk_dtype_kind_of(dtype) == STK_KIND_FLOAT ? dtype : x.shape.dtype;
  stk_expr initial = stk_convert(l, stk_operand(l, 2).expr, own);
  if (!iota || stk_node_int(iota, STK_ATTR_IOTA_DIMENSION) != axes.items[0] ||
      !l->kernels->fold[op][dtype].each_row || !stk_is_constant(initial, stk_identity(op, own)) ||
      !stk_is_constant(stk_operand(l, 3).expr, 0) || indices.shape.dtype != index_dtype ||
      (index_dtype != STK_I32 && index_dtype != STK_I64))
    return NULL;

  x.expr = stk_convert(l, stk_computed(l, x.expr), dtype);
  int64_t kept[STK_MAX_RANK];
  for (int a = 0; a < x.shape.rank - 1; a++) kept[a] = a + (a >= axes.items[0]);
  stk_term extreme = {stk_fold(l, op, x, reduced), node->results[0].shape};
  stk_expr found = stk_apply(
      l, STK_OP_OR, stk_compare(l, STK_EQ, x.expr, stk_broadcast(l, extreme, kept, x.shape)),
      stk_compare(l, STK_NE, x.expr, x.expr), NULL);
  stk_expr none = stk_splat(l, index_dtype, stk_identity(STK_OP_MINIMUM, index_dtype),
                            stk_shape_elements(x.shape));
  indices.expr = stk_apply(l, STK_OP_SELECT, found, indices.expr, none);
  return stk_fold(l, STK_OP_MINIMUM, indices, reduced);
}

stk_expr stk_lower_reduce(stk_lowering *l) {
  bool reduced[STK_MAX_RANK] = {false};
  stk_ints axes = stk_node_ints(l->node, STK_ATTR_DIMENSIONS);
  for (int i = 0; i < axes.count; i++) reduced[axes.items[i]] = true;
  stk_expr e = (l->node->result_count == 1 ? by_one_op : index_of_extreme)(l, reduced);
  return e ? e : stk_reduce_by_body(l, reduced);
}
