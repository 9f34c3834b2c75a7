/* The sum over the batch of a * p + b * q, where p and q are the same for the whole batch, is
 * sum(a) * p + sum(b) * q. In a batch norm's gradient p and q come from other sums over the batch,
 * and this way the new ones join those instead of waiting for them in a pass of their own. */
#include "compiler/lower/lowering.h"

enum { DEEPEST = 6, LEAST_BYTES = 64 << 10 };

typedef struct {
  stk_lowering *l;
  const bool *reduced;
} term_sums;

static bool is_made_by(const stk_value *value, stk_opcode op) {
  return value->node && value->node->op == op;
}

static bool is_factor(const term_sums *s, const stk_value *value) {
  if (!is_made_by(value, STK_OP_BROADCAST_IN_DIM)) return false;
  stk_ints axes = stk_node_ints(value->node, STK_ATTR_BROADCAST_DIMENSIONS);
  for (int a = 0; a < axes.count; a++)
    if (s->reduced[axes.items[a]] && value->node->operands[0]->shape.dims[a] > 1) return false;
  return true;
}

/* Which operand of a product is a factor, or -1. */
static int factor_of(const term_sums *s, const stk_value *value) {
  for (int i = 0; is_made_by(value, STK_OP_MULTIPLY) && i < 2; i++)
    if (is_factor(s, value->node->operands[i])) return i;
  return -1;
}

static stk_term term_of(const term_sums *s, const stk_value *value) {
  return (stk_term){s->l->values[value->id].expr, value->shape};
}

static stk_expr sum_of_product(const term_sums *s, const stk_value *value, int depth) {
  int i = depth < DEEPEST ? factor_of(s, value) : -1;
  if (i < 0) return stk_fold(s->l, STK_OP_ADD, term_of(s, value), s->reduced);
  stk_view first = {0};
  for (int a = 0; a < value->shape.rank; a++)
    if (!s->reduced[a]) stk_view_add(&first, value->shape.dims[a], a, 1);
  stk_expr rest = sum_of_product(s, value->node->operands[!i], depth + 1);
  return stk_apply(s->l, STK_OP_MULTIPLY, rest,
                   stk_see(s->l, term_of(s, value->node->operands[i]), &first), NULL);
}

/* A sum that is scaled by a constant waits for nothing. */
static bool has_computed_factor(const term_sums *s, const stk_value *value) {
  int i = factor_of(s, value);
  return i >= 0 && stk_expr_value(term_of(s, value->node->operands[i]).expr)->kind != STK_CONSTANT;
}

stk_expr stk_sum_by_terms(stk_lowering *l, const bool *reduced) {
  const term_sums s = {l, reduced};
  const stk_value *value = l->node->operands[0];
  stk_dtype dtype = l->node->results[0].shape.dtype;
  bool negated = is_made_by(value, STK_OP_NEGATE);
  if (negated) value = value->node->operands[0];
  if (!reduced[0] || value->shape.dtype != dtype || (dtype != STK_F32 && dtype != STK_F64) ||
      stk_shape_bytes(value->shape) < LEAST_BYTES || !is_made_by(value, STK_OP_ADD) ||
      l->values[value->id].user_count < 2)
    return NULL;
  stk_value *const *terms = value->node->operands;
  if (!has_computed_factor(&s, terms[0]) || !has_computed_factor(&s, terms[1])) return NULL;
  stk_expr first = sum_of_product(&s, terms[0], 0);
  stk_expr sum = stk_apply(l, STK_OP_ADD, first, sum_of_product(&s, terms[1], 0), NULL);
  return negated ? stk_apply(l, STK_OP_NEGATE, sum, NULL, NULL) : sum;
}
