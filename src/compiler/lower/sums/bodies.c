/* Reductions and running totals with any body of elementwise ops, and any number of operands. The
 * body is applied to whole tensors. It must be associative, but the order of elements is kept. */
#include "compiler/lower/lowering.h"

static stk_expr lower_scalar_op(stk_lowering *body, int64_t elements) {
  const stk_node *node = body->node;
  if (node->result_count != 1 || node->results[0].shape.rank > 0) return NULL;
  if (node->op == STK_OP_CONSTANT) return stk_filled(body, stk_lower_constant(body), elements);
  if (node->op == STK_OP_BITCAST_CONVERT) return stk_lower_bitcast(body);
  return stk_ops[node->op].traits & STK_ELEMENTWISE ? stk_lower_elementwise(body) : NULL;
}

stk_expr *stk_apply_body(stk_lowering *l, const stk_expr *a, const stk_expr *b) {
  enum { MOST_INSTRS = 48, MOST_NODES = 256 };
  const stk_region *region = l->node->regions.items[0];
  int count = l->node->result_count;
  if (!a || !b || region->nodes.count > MOST_NODES) return NULL;
  stk_lowering body = *l;
  body.values = STK_NEW(l->arena, stk_lowered, region->value_count);
  for (int i = 0; i < 2 * count; i++) {
    const stk_value *param = region->params.items[i];
    stk_expr e = stk_convert(l, i < count ? a[i] : b[i - count], param->shape.dtype);
    if (!e) return NULL;
    body.values[param->id].expr = e->instrs.count > MOST_INSTRS ? stk_computed(l, e) : e;
  }
  for (int n = 0; n < region->nodes.count; n++) {
    body.node = region->nodes.items[n];
    stk_expr e = lower_scalar_op(&body, stk_loop_elements(a[0]));
    if (!e) return NULL;
    body.values[body.node->results[0].id].expr = e;
  }
  stk_expr *results = STK_NEW(l->arena, stk_expr, count);
  for (int i = 0; i < count; i++) results[i] = body.values[region->results.items[i]->id].expr;
  return results;
}

stk_expr *stk_body_operands(stk_lowering *l) {
  stk_expr *all = STK_NEW(l->arena, stk_expr, l->node->result_count);
  for (int i = 0; i < l->node->result_count; i++) all[i] = stk_operand(l, i).expr;
  return all;
}

stk_expr *stk_initial_values(stk_lowering *l) {
  int count = l->node->result_count;
  stk_expr *all = STK_NEW(l->arena, stk_expr, count);
  for (int i = 0; i < count; i++)
    all[i] = stk_filled(l, stk_operand(l, count + i).expr,
                        stk_shape_elements(l->node->results[i].shape));
  return all;
}

stk_expr stk_set_results(stk_lowering *l, const stk_expr *results) {
  if (!results) return NULL;
  for (int i = 0; i < l->node->result_count; i++)
    l->values[l->node->results[i].id].expr = results[i];
  return results[l->node->result_count - 1];
}

/* Tensors of [outer][length][inner], one for each result. */
typedef struct {
  stk_expr *all;
  int64_t outer, length, inner;
} lines;

static lines lines_along(stk_expr *all, stk_shape shape, int axis) {
  return (lines){all, stk_product(shape.dims, axis), shape.dims[axis],
                 stk_product(shape.dims + axis + 1, shape.rank - axis - 1)};
}

static stk_expr *slices(stk_lowering *l, lines x, int64_t start, int64_t size, int64_t step) {
  if (!x.all) return NULL;
  int64_t dims[] = {x.outer, x.length, x.inner};
  stk_view view = {.starts = {0, start}};
  for (int a = 0; a < 3; a++) stk_view_add(&view, a == 1 ? size : dims[a], a, a == 1 ? step : 1);
  stk_expr *all = STK_NEW(l->arena, stk_expr, l->node->result_count);
  for (int i = 0; i < l->node->result_count; i++)
    all[i] = stk_see(l, (stk_term){x.all[i], {.rank = 3, .dims = dims}}, &view);
  return all;
}

static stk_expr *computed(stk_lowering *l, stk_expr *all) {
  for (int i = 0; all && i < l->node->result_count; i++) all[i] = stk_computed(l, all[i]);
  return all;
}

/* Takes the lines into `totals`, or starts afresh if there are none. Long ones are first halved. */
static stk_expr *fold_lines(stk_lowering *l, lines x, stk_expr *totals) {
  enum { FEW = 16 };
  x.all = computed(l, x.all);
  if (x.length > FEW) {
    lines pairs = {NULL, x.outer, x.length / 2, x.inner};
    stk_expr *even = slices(l, x, 0, pairs.length, 2);
    pairs.all = stk_apply_body(l, even, slices(l, x, 1, pairs.length, 2));
    totals = pairs.all ? fold_lines(l, pairs, totals) : NULL;
    return x.length % 2 ? stk_apply_body(l, totals, slices(l, x, x.length - 1, 1, 1)) : totals;
  }
  for (int64_t at = 0; at < x.length; at++) {
    stk_expr *next = slices(l, x, at, 1, 1);
    totals = totals ? stk_apply_body(l, totals, next) : next;
    if (!totals) break;
  }
  return totals;
}

stk_expr stk_reduce_by_body(stk_lowering *l, const bool *reduced) {
  stk_shape shape = l->node->operands[0]->shape;
  int64_t *dims = stk_reshaped(l, &shape);
  stk_expr *all = stk_body_operands(l);
  int first = 0;
  while (first < shape.rank && !reduced[first]) first++;
  if (first == shape.rank) return stk_set_results(l, stk_apply_body(l, stk_initial_values(l), all));
  for (int a = shape.rank - 1; all && a >= first; a--) {
    if (!reduced[a]) continue;
    if (a > first && reduced[a - 1])
      dims[a - 1] *= dims[a];
    else
      all = fold_lines(l, lines_along(all, shape, a), a == first ? stk_initial_values(l) : NULL);
    dims[a] = 1;
  }
  return stk_set_results(l, all);
}

static bool store_slices(stk_lowering *l, const stk_expr *values, lines to, int64_t start,
                         int64_t size, int64_t step) {
  stk_expr *targets = slices(l, to, start, size, step);
  for (int i = 0; values && i < l->node->result_count; i++)
    if (!stk_store(l, values[i], targets[i])) return false;
  return values != NULL;
}

/* The running totals of pairs are those at the odd places, and the others follow from them. */
static stk_expr *running_totals(stk_lowering *l, lines x) {
  if (!x.all || x.length == 1) return x.all;
  x.all = computed(l, x.all);
  lines odd = {NULL, x.outer, x.length / 2, x.inner}, y = x;
  stk_expr *even = slices(l, x, 0, odd.length, 2);
  odd.all = stk_apply_body(l, even, slices(l, x, 1, odd.length, 2));
  odd.all = computed(l, running_totals(l, odd));
  y.all = STK_NEW(l->arena, stk_expr, l->node->result_count);
  for (int i = 0; i < l->node->result_count; i++) {
    stk_buffer *buffer =
        stk_new_buffer(l->draft, l->node->results[i].shape.dtype, x.outer * x.length * x.inner);
    buffer->written_once = true;
    y.all[i] = stk_expr_buffer(l->arena, buffer);
  }
  bool done = store_slices(l, odd.all, y, 1, odd.length, 2) &&
              store_slices(l, slices(l, x, 0, 1, 1), y, 0, 1, 1);
  int64_t rest = (x.length - 1) / 2;
  if (!done || !rest) return done ? y.all : NULL;
  stk_expr *before = slices(l, odd, 0, rest, 1);
  even = stk_apply_body(l, before, slices(l, x, 2, rest, 2));
  return store_slices(l, even, y, 2, rest, 2) ? y.all : NULL;
}

stk_expr stk_scan_by_body(stk_lowering *l, int axis) {
  lines x = lines_along(stk_body_operands(l), l->node->operands[0]->shape, axis);
  bool forward = stk_node_ints(l->node, STK_ATTR_PADDING).items[2 * (int64_t)axis] > 0;
  for (int i = 0; i < l->node->result_count; i++)
    if (l->node->operands[i]->shape.dtype != l->node->results[i].shape.dtype) return NULL;
  if (!forward) x.all = slices(l, x, x.length - 1, x.length, -1);
  x.all = running_totals(l, x);
  if (!forward) x.all = slices(l, x, x.length - 1, x.length, -1);
  return stk_set_results(l, stk_apply_body(l, stk_initial_values(l), x.all));
}
