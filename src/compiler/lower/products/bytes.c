/* Products of 8-bit integers, as products of floats. A float32 holds every integer up to 2^24, so
 * short sums are exact. Without VNNI, integer instructions would be no faster. */
#include "compiler/lower/lowering.h"

/* The elements of the result's buffer that the sum writes, as a tensor with its axes in the order
 * of that memory. Gives the sum the strides of a dense buffer for that tensor. */
static stk_expr detach_result(stk_lowering *l, stk_product_sum *sum) {
  int64_t dims[STK_COUNT_OF(sum->axes)], strides[STK_COUNT_OF(sum->axes)];
  int order[STK_COUNT_OF(sum->axes)], rank = 0;
  for (int a = 0; a < sum->rank; a++) {
    if (sum->axes[a].role == STK_DEPTH) continue;
    int at = rank++;
    for (; at && sum->axes[order[at - 1]].strides[STK_OUT] < sum->axes[a].strides[STK_OUT]; at--)
      order[at] = order[at - 1];
    order[at] = a;
  }
  for (int64_t at = rank - 1, dense = 1; at >= 0; dense *= dims[at--]) {
    stk_product_axis *axis = &sum->axes[order[at]];
    dims[at] = axis->size;
    strides[at] = axis->strides[STK_OUT];
    axis->strides[STK_OUT] = dense;
  }
  int64_t offset = sum->offsets[STK_OUT];
  sum->offsets[STK_OUT] = 0;
  return stk_expr_strided(l->arena, sum->buffers[STK_OUT], offset, rank, dims, strides);
}

enum { MOST_PIECES = 256 };

static int64_t largest(stk_dtype dtype) {
  return dtype == STK_BOOL ? 1 : dtype == STK_I8 ? 128 : dtype == STK_U8 ? 255 : 0;
}

static int64_t exact_depth(const stk_product_sum *sum) {
  int64_t term = largest(sum->buffers[STK_LHS]->dtype) * largest(sum->buffers[STK_RHS]->dtype);
  return term ? (1 << 24) / term : 0;
}

static int64_t depth_of(const stk_product_sum *sum) {
  int64_t depth = 1;
  for (int a = 0; a < sum->rank; a++)
    depth *= sum->axes[a].role == STK_DEPTH ? sum->axes[a].size : 1;
  return depth;
}

stk_expr stk_as_bytes(stk_lowering *l, stk_expr e) {
  const stk_instr *value = stk_expr_value(e);
  if (largest(value->dtype)) return e;
  bool widened = value->kind == STK_APPLY && value->op == STK_OP_CONVERT &&
                 stk_dtype_kind_of(value->dtype) == STK_KIND_SIGNED &&
                 largest(e->instrs.items[value->args[0]].dtype);
  return widened ? stk_expr_argument(l->arena, e, 0) : NULL;
}

bool stk_is_product_of_bytes(const stk_product_sum *sum) {
  return sum->buffers[STK_OUT]->dtype <= STK_U64 && depth_of(sum) > 1 &&
         depth_of(sum) <= MOST_PIECES * exact_depth(sum);
}

/* Cuts the longest axis of the depth until the pieces are exact, and adds them to `total`. */
static stk_expr add_pieces(stk_lowering *l, stk_product_sum sum, int64_t limit, stk_expr total) {
  int64_t depth = depth_of(&sum);
  if (!total) return NULL;
  if (depth <= limit) {
    sum.buffers[STK_OUT] = stk_new_buffer(l->draft, STK_F32, stk_loop_elements(total));
    if (!stk_emit_product(l, &sum)) return NULL;
    stk_expr piece = stk_convert(l, stk_expr_buffer(l->arena, sum.buffers[STK_OUT]), STK_I32);
    piece = stk_convert(l, piece, stk_expr_dtype(total));
    return stk_apply(l, STK_OP_ADD, stk_computed(l, total), piece, NULL);
  }
  stk_product_axis *axis = NULL;
  for (stk_product_axis *other = sum.axes; other < sum.axes + sum.rank; other++)
    if (other->role == STK_DEPTH && (!axis || other->size > axis->size)) axis = other;
  if (!axis) return NULL;
  int64_t left = axis->size, most = stk_max(1, limit / (depth / left));
  for (int64_t pieces = stk_ceil_div(left, most); pieces > 0; pieces--, left -= axis->size) {
    axis->size = stk_ceil_div(left, pieces);
    total = add_pieces(l, sum, limit, total);
    for (int side = STK_LHS; side <= STK_RHS; side++)
      sum.offsets[side] += axis->size * axis->strides[side];
  }
  return total;
}

bool stk_emit_product_of_bytes(stk_lowering *l, stk_product_sum sum) {
  int64_t limit = exact_depth(&sum);
  stk_expr target = detach_result(l, &sum);
  if (!target) return false;
  for (int side = STK_LHS; side <= STK_RHS; side++)
    sum.buffers[side] =
        stk_dense(l, stk_readable(l, stk_expr_buffer(l->arena, sum.buffers[side]), STK_F32));
  stk_expr zeros = stk_splat(l, stk_expr_dtype(target), 0, stk_loop_elements(target));
  return stk_store(l, add_pieces(l, sum, limit, zeros), target);
}
