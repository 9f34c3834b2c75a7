/* Sums in which one term is zero nearly everywhere, as are the gradients of a slice and of an
 * embedding. Only the rest is touched, in a copy of the other term that is elided where it can be.
 */
#include "compiler/lower/lowering.h"

static const stk_node *made_for_one(const stk_lowering *l, const stk_value *value) {
  return l->values[value->id].user_count == 1 ? value->node : NULL;
}

static stk_expr expr_of(const stk_lowering *l, const stk_value *value) {
  return l->values[value->id].expr;
}

/* ---- total + pad(x, 0) ---- */

static stk_expr add_to_slice(stk_lowering *l, const stk_value *total, const stk_node *pad) {
  stk_buffer *before = stk_expr_as_buffer(expr_of(l, total));
  stk_term x = {expr_of(l, pad->operands[0]), pad->operands[0]->shape};
  if (!before || before->read_only || !made_for_one(l, total) ||
      !stk_is_constant(expr_of(l, pad->operands[1]), 0) || !stk_shape_elements(x.shape) ||
      2 * stk_shape_elements(x.shape) > before->elements ||
      !l->kernels->map[STK_OP_ADD][before->dtype])
    return NULL;
  stk_view view = {0};
  for (int a = 0; a < x.shape.rank; a++) {
    view.starts[a] = stk_node_ints(pad, STK_ATTR_EDGE_PADDING_LOW).items[a];
    int64_t step = stk_node_ints(pad, STK_ATTR_INTERIOR_PADDING).items[a] + 1;
    if (view.starts[a] < 0 || view.starts[a] + (x.shape.dims[a] - 1) * step >= total->shape.dims[a])
      return NULL;
    stk_view_add(&view, x.shape.dims[a], a, step);
  }
  x.expr = stk_computed(l, x.expr);
  stk_expr sum = stk_expr_buffer(l->arena, stk_copy(l, expr_of(l, total)));
  stk_expr slice = stk_expr_view(l->arena, sum, total->shape, &view);
  return stk_store(l, stk_apply(l, STK_OP_ADD, slice, x.expr, NULL), slice) ? sum : NULL;
}

/* ---- weights - rate * scatter(0, rows) ---- */

/* The one number that fills the value, or NULL. */
static stk_expr filling(stk_lowering *l, const stk_value *value) {
  stk_expr e = expr_of(l, value);
  if (stk_expr_value(e)->kind == STK_CONSTANT)
    return stk_splat(l, stk_expr_dtype(e), stk_expr_value(e)->bits, 1);
  const stk_node *node = value->node;
  bool filled = node && node->op == STK_OP_BROADCAST_IN_DIM &&
                stk_shape_elements(node->operands[0]->shape) == 1;
  return filled ? expr_of(l, node->operands[0]) : NULL;
}

/* Sums the boxes that meet in the table into the first of them, and sets the offsets of the others
 * to -1. A dense gradient would round in the same way. */
static stk_expr merge_repeats(stk_lowering *l, stk_boxes *where, stk_expr updates) {
  stk_indexed_step *match = stk_arena_copy(l->arena, where->step, 1, sizeof *match);
  int64_t count = match->count, elements = stk_loop_elements(updates);
  match->offsets = stk_dense(l, where->offsets);
  match->boxes = stk_new_buffer(l->draft, STK_I32, count);
  stk_emit(l, (stk_step){.kind = STK_STEP_MATCH, .indexed = match});
  stk_expr first = stk_expr_buffer(l->arena, match->boxes);
  stk_expr width = stk_splat(l, STK_I32, (uint64_t)(elements / count), count);
  stk_boxes among_boxes = {stk_arena_copy(l->arena, where->step, 1, sizeof *match),
                           stk_apply(l, STK_OP_MULTIPLY, first, width, NULL)};
  stk_expr leads = stk_compare(l, STK_EQ, first, stk_iota(l, (stk_shape){STK_I32, 1, &count}, 0));
  stk_expr offsets = stk_expr_buffer(l->arena, match->offsets);
  where->offsets = stk_apply(l, STK_OP_SELECT, leads, offsets, stk_number(l, offsets, -1));
  return stk_scatter_boxes(l, among_boxes, STK_OP_ADD,
                           stk_splat(l, stk_expr_dtype(updates), 0, elements), updates);
}

/* The rows of a value that is zero elsewhere, and where they lie; or NULL. */
static stk_expr rows_of(stk_lowering *l, const stk_value *value, int reach, stk_boxes *where) {
  enum { SPARSE = 8 };
  const stk_node *node = made_for_one(l, value);
  if (!node || reach == 0) return NULL;
  if (node->op == STK_OP_NEGATE)
    return stk_apply(l, node->op, rows_of(l, node->operands[0], reach - 1, where), NULL, NULL);
  for (int side = 0; node->op == STK_OP_MULTIPLY && side < 2; side++) {
    stk_expr factor = filling(l, node->operands[!side]);
    stk_expr rows = factor ? rows_of(l, node->operands[side], reach - 1, where) : NULL;
    if (rows)
      return stk_apply(l, node->op, rows, stk_filled(l, factor, stk_loop_elements(rows)), NULL);
  }
  const stk_scattered *made = l->values[value->id].scattered;
  if (!made || made->where.step->count < 2 || stk_loop_elements(made->updates) > INT32_MAX / 2 ||
      SPARSE * stk_loop_elements(made->updates) > stk_shape_elements(value->shape))
    return NULL;
  *where = made->where;
  return merge_repeats(l, where, made->updates);
}

static stk_expr update_rows(stk_lowering *l, const stk_value *weights, const stk_value *change) {
  enum { REACH = 4 };
  stk_boxes where = {0};
  stk_expr rows = weights->node ? NULL : rows_of(l, change, REACH, &where);
  if (!rows) return NULL;
  stk_boxes inside = {
      stk_arena_copy(l->arena, where.step, 1, sizeof *where.step),
      stk_apply(l, STK_OP_MAXIMUM, where.offsets, stk_number(l, where.offsets, 0), NULL)};
  stk_expr old = stk_gather_boxes(l, inside, expr_of(l, weights));
  where.step = stk_arena_copy(l->arena, where.step, 1, sizeof *where.step);
  return stk_scatter_boxes(l, where, STK_OP_COUNT, expr_of(l, weights),
                           stk_apply(l, l->node->op, old, rows, NULL));
}

stk_expr stk_lower_sum(stk_lowering *l) {
  enum { FEWEST_ELEMENTS = 512 };
  const stk_node *node = l->node;
  stk_expr sum = NULL;
  bool large = stk_shape_elements(node->results[0].shape) >= FEWEST_ELEMENTS;
  for (int side = 1; large && !sum && side >= (node->op == STK_OP_SUBTRACT); side--) {
    const stk_node *sparse = made_for_one(l, node->operands[side]);
    if (sparse && sparse->op == STK_OP_PAD && node->op == STK_OP_ADD)
      sum = add_to_slice(l, node->operands[!side], sparse);
    else if (sparse)
      sum = update_rows(l, node->operands[!side], node->operands[side]);
  }
  return sum ? sum : stk_lower_elementwise(l);
}
