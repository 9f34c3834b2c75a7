/* Pooling and its gradient. Each position in the window, a tap, is a strided slice of the input. */
#include <math.h>

#include "compiler/lower/lowering.h"

enum {
  MOST_FUSED_TAPS = 9,     /* larger windows are reduced by a fold */
  MOST_SELECTED_TAPS = 36, /* beyond this, gradients and other bodies go to the evaluator */
};

typedef struct {
  stk_shape shape; /* of the windows' results */
  const int64_t *sizes, *strides;
  int64_t dilations[STK_MAX_RANK], low[STK_MAX_RANK], high[STK_MAX_RANK];
  int64_t taps;
  bool padded, overlapping;
} windows;

static bool read_windows(const stk_node *node, stk_shape shape, windows *w) {
  stk_ints padding = stk_node_ints(node, STK_ATTR_PADDING);
  stk_ints dilations = stk_node_ints(node, STK_ATTR_WINDOW_DILATIONS);
  stk_ints base_dilations = stk_node_ints(node, STK_ATTR_BASE_DILATIONS);
  *w = (windows){.shape = shape,
                 .sizes = stk_node_ints(node, STK_ATTR_WINDOW_DIMENSIONS).items,
                 .strides = stk_node_ints(node, STK_ATTR_WINDOW_STRIDES).items,
                 .taps = 1};
  for (int64_t a = 0; a < shape.rank; a++) {
    w->dilations[a] = dilations.count ? dilations.items[a] : 1;
    w->low[a] = padding.items[2 * a];
    w->high[a] = padding.items[2 * a + 1];
    if (w->low[a] < 0 || w->high[a] < 0 || (base_dilations.count && base_dilations.items[a] != 1))
      return false;
    if (__builtin_mul_overflow(w->taps, w->sizes[a], &w->taps) || w->taps > INT32_MAX) return false;
    w->padded |= w->low[a] || w->high[a];
    w->overlapping |= shape.dims[a] > 1 && (w->sizes[a] - 1) * w->dilations[a] >= w->strides[a];
  }
  return stk_shape_elements(shape) < INT64_MAX / 65536 / w->taps;
}

static stk_expr tap_of(stk_lowering *l, const windows *w, stk_term input, int64_t tap) {
  stk_view view = {0};
  for (int a = 0; a < w->shape.rank; a++) /* an axis of length 1 in the input is broadcast */
    stk_view_add(&view, w->shape.dims[a], a, input.shape.dims[a] > 1 ? w->strides[a] : 0);
  for (int a = w->shape.rank - 1; a >= 0; tap /= w->sizes[a--])
    view.starts[a] = tap % w->sizes[a] * w->dilations[a];
  return stk_see(l, input, &view);
}

/* The input is computed inside the taps only where that repeats no work. */
static stk_term window_input(stk_lowering *l, const windows *w, stk_term x, stk_expr padding) {
  enum { MOST_INSTRS = 64 };
  if (!x.expr) return x;
  if (w->padded) return stk_pad_edges(l, x, padding, w->low, w->high, NULL);
  if (w->overlapping || w->taps * x.expr->instrs.count > MOST_INSTRS)
    x.expr = stk_computed(l, x.expr);
  return x;
}

static stk_expr fold_windows(stk_lowering *l, stk_opcode op, const windows *w, stk_term input) {
  int rank = w->shape.rank;
  if (2 * rank > STK_MAX_RANK) return NULL;
  stk_view view = {0};
  int64_t dims[STK_MAX_RANK];
  bool reduced[STK_MAX_RANK];
  for (int a = 0; a < 2 * rank; a++) {
    reduced[a] = a % 2;
    dims[a] = reduced[a] ? w->sizes[a / 2] : w->shape.dims[a / 2];
    stk_view_add(&view, dims[a], a / 2, reduced[a] ? w->dilations[a / 2] : w->strides[a / 2]);
  }
  stk_term all = {stk_see(l, input, &view), {input.shape.dtype, 2 * rank, dims}};
  return stk_fold(l, op, all, reduced);
}

/* The axis of a running total, whose windows reach to its end; or -1. */
static int cumulative_axis(const windows *w) {
  enum { SHORT_AXIS = 32 };
  for (int a = 0; a < w->shape.rank; a++)
    if (w->sizes[a] > SHORT_AXIS && stk_max(w->low[a], w->high[a]) >= w->sizes[a] - 1) return a;
  return -1;
}

static bool covers_axis(const windows *w, int axis, stk_shape input) {
  for (int a = 0; a < w->shape.rank; a++)
    if (w->strides[a] != 1 || w->dilations[a] != 1 || w->shape.dims[a] != input.dims[a])
      return false;
  return w->taps == input.dims[axis] && w->sizes[axis] == input.dims[axis];
}

static stk_expr scan(stk_lowering *l, stk_opcode op, const windows *w, int axis, stk_term x) {
  stk_lines_step *s = stk_new_lines(l, axis, 2);
  s->scan = stk_scan_for(op, x.shape.dtype);
  s->forward = w->low[axis] > 0;
  stk_expr initial = stk_convert(l, stk_operand(l, 1).expr, x.shape.dtype);
  if (!s->scan || !x.expr || !initial || !covers_axis(w, axis, x.shape)) return NULL;
  s->inputs[s->input_count++] = stk_dense(l, x.expr);
  s->inputs[s->input_count++] = stk_dense(l, initial);
  s->outputs[0] = stk_new_buffer(l->draft, x.shape.dtype, stk_shape_elements(w->shape));
  stk_emit(l, (stk_step){.kind = STK_STEP_SCAN, .lines = s});
  return stk_convert(l, stk_expr_buffer(l->arena, s->outputs[0]), w->shape.dtype);
}

static stk_expr by_one_op(stk_lowering *l, windows w) {
  stk_opcode op = stk_combiner_of(l->node->regions.items[0]);
  stk_shape shape = l->node->results[0].shape;
  stk_dtype wide = stk_widened(shape.dtype);
  if (op == STK_OP_COUNT || !l->kernels->fold[op][wide].each_row) return NULL;
  stk_term x = stk_operand(l, 0);
  x.expr = stk_convert(l, stk_convert(l, x.expr, shape.dtype), wide);
  x.shape.dtype = wide;
  if (cumulative_axis(&w) >= 0) return scan(l, op, &w, cumulative_axis(&w), x);
  x = window_input(l, &w, x, stk_splat(l, wide, stk_identity(op, wide), 1));
  stk_expr totals = w.taps > MOST_FUSED_TAPS ? fold_windows(l, op, &w, x) : tap_of(l, &w, x, 0);
  for (int64_t tap = 1; w.taps <= MOST_FUSED_TAPS && tap < w.taps; tap++)
    totals = stk_apply(l, op, totals, tap_of(l, &w, x, tap), NULL);
  return stk_convert(l, stk_with_initial_value(l, op, totals, stk_operand(l, 1).expr), shape.dtype);
}

/* Which elements of the padded input are real, along the axes that have padding. */
static stk_term real_elements(stk_lowering *l, const windows *w, stk_shape shape) {
  shape.dtype = STK_BOOL;
  int64_t *dims = stk_reshaped(l, &shape);
  for (int a = 0; a < shape.rank; a++)
    if (w->sizes[a] == 1 && !w->low[a] && !w->high[a]) dims[a] = 1;
  stk_term inside = {stk_splat(l, STK_BOOL, 1, stk_shape_elements(shape)), shape};
  return stk_pad_edges(l, inside, stk_splat(l, STK_BOOL, 0, 1), w->low, w->high, NULL);
}

/* Takes in one tap after another, and passes over the padding. */
static stk_expr by_body(stk_lowering *l, const windows *w) {
  int count = l->node->result_count, axis = cumulative_axis(w);
  stk_shape shape = l->node->operands[0]->shape;
  if (axis >= 0 && covers_axis(w, axis, shape)) return stk_scan_by_body(l, axis);
  if (w->taps > MOST_SELECTED_TAPS) return NULL;
  stk_term real = w->padded ? real_elements(l, w, shape) : (stk_term){0};
  stk_term *inputs = STK_NEW(l->arena, stk_term, count);
  for (int i = 0; i < count; i++) {
    stk_term x = stk_operand(l, i);
    inputs[i] =
        window_input(l, w, x, stk_convert(l, stk_operand(l, count + i).expr, x.shape.dtype));
  }
  stk_expr *totals = stk_initial_values(l), *taps = STK_NEW(l->arena, stk_expr, count);
  for (int64_t tap = 0; totals && tap < w->taps; tap++) {
    for (int i = 0; i < count; i++) {
      taps[i] = tap_of(l, w, inputs[i], tap);
      if (w->padded) totals[i] = stk_computed(l, totals[i]);
    }
    stk_expr *next = stk_apply_body(l, totals, taps);
    for (int i = 0; next && w->padded && i < count; i++)
      if (!(next[i] = stk_apply(l, STK_OP_SELECT, tap_of(l, w, real, tap), next[i], totals[i])))
        return NULL;
    totals = next;
  }
  return stk_set_results(l, totals);
}

stk_expr stk_lower_reduce_window(stk_lowering *l) {
  windows w;
  if (!read_windows(l->node, l->node->results[0].shape, &w)) return NULL;
  stk_expr e = by_one_op(l, w);
  return e ? e : by_body(l, &w);
}

/* For each window, the number of the tap that it selects. A tap holds its place for as long as it
 * compares true against the later ones, so a NaN, which stands in for no tap yet, never does. */
static stk_expr selected_taps(stk_lowering *l, const windows *w, stk_term x, stk_comparison keeps) {
  int64_t elements = stk_shape_elements(w->shape);
  stk_term real = w->padded ? real_elements(l, w, x.shape) : (stk_term){0};
  x = window_input(l, w, x, stk_splat(l, x.shape.dtype, 0, 1));
  stk_expr best = tap_of(l, w, x, 0);
  stk_expr selected = stk_splat(l, STK_I32, w->padded ? UINT32_MAX : 0, elements);
  if (w->padded) best = stk_number(l, best, NAN);
  for (int64_t tap = !w->padded; tap < w->taps; tap++) {
    stk_expr next = tap_of(l, w, x, tap);
    stk_expr stays = stk_compare(l, keeps, best, next);
    if (w->padded)
      stays = stk_apply(l, STK_OP_OR, stays,
                        stk_apply(l, STK_OP_NOT, tap_of(l, w, real, tap), NULL, NULL), NULL);
    best = stk_apply(l, STK_OP_SELECT, stays, best, next);
    selected = stk_apply(l, STK_OP_SELECT, stays, selected,
                         stk_splat(l, STK_I32, (uint64_t)tap, elements));
  }
  return stk_computed(l, selected);
}

static const stk_node *plain_comparison(const stk_region *region) {
  const stk_node *node = region->results.items[0]->node;
  bool plain = node && node->op == STK_OP_COMPARE && node->operands[0] == region->params.items[0] &&
               node->operands[1] == region->params.items[1] &&
               stk_node_int(node, STK_ATTR_COMPARE_TYPE) != STK_COMPARE_TOTAL_ORDER &&
               stk_node_int(node, STK_ATTR_COMPARISON_DIRECTION) != STK_NE;
  return plain ? node : NULL;
}

stk_expr stk_lower_select_and_scatter(stk_lowering *l) {
  const stk_node *comparison = plain_comparison(l->node->regions.items[0]);
  stk_term x = stk_operand(l, 0), source = stk_operand(l, 1);
  windows w;
  if (!comparison || stk_combiner_of(l->node->regions.items[1]) != STK_OP_ADD ||
      !stk_is_constant(stk_operand(l, 2).expr, 0) ||
      stk_dtype_kind_of(x.shape.dtype) != STK_KIND_FLOAT ||
      x.shape.dtype != l->node->results[0].shape.dtype ||
      !read_windows(l->node, source.shape, &w) || w.taps > MOST_SELECTED_TAPS)
    return NULL;
  stk_expr selected = selected_taps(
      l, &w, x, (stk_comparison)stk_node_int(comparison, STK_ATTR_COMPARISON_DIRECTION));

  stk_term padded = x;
  int64_t *dims = stk_reshaped(l, &padded.shape);
  stk_view inside = {0};
  for (int a = 0; a < x.shape.rank; a++) {
    inside.starts[a] = w.low[a];
    stk_view_add(&inside, dims[a], a, 1);
    dims[a] += w.low[a] + w.high[a];
  }
  if (!selected || !stk_shape_is_valid(padded.shape)) return NULL;
  int64_t elements = stk_shape_elements(padded.shape);
  bool covered = !w.overlapping && stk_shape_elements(w.shape) * w.taps == elements;
  stk_buffer *sums = covered ? stk_new_buffer(l->draft, x.shape.dtype, elements)
                             : stk_copy(l, stk_splat(l, x.shape.dtype, 0, elements));
  sums->written_once = covered;
  padded.expr = stk_expr_buffer(l->arena, sums);
  source.expr = stk_computed(l, source.expr);
  for (int64_t tap = 0; tap < w.taps; tap++) {
    stk_expr target = tap_of(l, &w, padded, tap);
    stk_expr here = stk_compare(l, STK_EQ, selected, stk_number(l, selected, (double)tap));
    stk_expr share = stk_apply(l, STK_OP_SELECT, here, source.expr, stk_number(l, source.expr, 0));
    if (w.overlapping) share = stk_apply(l, STK_OP_ADD, target, share, NULL);
    if (!stk_store(l, share, target)) return NULL;
  }
  return stk_see(l, padded, &inside);
}
