/* dot_general as a sum of products. */
#include "compiler/lower/lowering.h"

/* The order in which to lay the result out: the one that a transpose after it wants, as long as
 * that leaves a long axis of one operand innermost. */
static const int64_t *wanted_order(const stk_lowering *l, int batch_rank) {
  enum { SHORT_AXIS = 8 };
  stk_shape shape = l->node->results[0].shape;
  const stk_lowered *result = &l->values[l->node->results[0].id];
  if (result->user_count != 1 || !result->last_user || result->last_user->op != STK_OP_TRANSPOSE)
    return NULL;
  const int64_t *order = stk_node_ints(result->last_user, STK_ATTR_PERMUTATION).items;
  int last = shape.rank - 1;
  while (last >= 0 && shape.dims[order[last]] == 1) last--;
  if (last < 0 || order[last] < batch_rank) return NULL;
  return shape.dims[order[last]] >= SHORT_AXIS || shape.rank == 2 ? order : NULL;
}

/* Whether the right operand lies along the depth, and costs more to transpose than the few rows of
 * the left one and of the result: the weights in the backward pass of a small batch. */
static bool is_better_unpacked(const stk_lowering *l, const stk_buffer *rhs, const int64_t *strides,
                               stk_ints depth) {
  enum { FEW_ROWS = 32, LONG_SIDE = 256 };
  const int64_t *dims = l->node->results[0].shape.dims;
  return depth.count == 1 && strides[depth.items[0]] == 1 && dims[0] <= FEW_ROWS &&
         dims[1] >= LONG_SIDE &&
         l->node->operands[STK_RHS]->shape.dims[depth.items[0]] >= LONG_SIDE &&
         !stk_is_invariant(l->draft, rhs);
}

/* A matrix with a short side lies along its long one, if the operand that has that side does too.
 */
static const int64_t *order_for_vectors(const stk_lowering *l, const stk_buffer *rhs,
                                        int64_t strides[3][STK_MAX_RANK], const stk_ints *depth) {
  static const int64_t orders[2][2] = {{1, 0}, {0, 1}};
  const int64_t *dims = l->node->results[0].shape.dims;
  for (int side = STK_LHS; side <= STK_RHS; side++)
    if (l->node->operands[side]->shape.rank != depth[side].count + 1) return NULL;
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    int kept = 0;
    while (stk_ints_contain(depth[side], kept)) kept++;
    if (strides[side][kept] == 1 && !stk_columns_are_few(l, stk_product_dtype(l), dims[side] / 4) &&
        stk_columns_are_few(l, stk_product_dtype(l), dims[!side]))
      return orders[side];
  }
  return is_better_unpacked(l, rhs, strides[STK_RHS], depth[STK_RHS]) ? orders[STK_LHS] : NULL;
}

stk_expr stk_lower_dot(stk_lowering *l) {
  const stk_node *node = l->node;
  stk_shape shape = node->results[0].shape;
  stk_dtype dtype = stk_product_dtype(l);
  if (dtype == STK_DTYPE_COUNT) return NULL;
  const stk_ints batch[] = {stk_node_ints(node, STK_ATTR_LHS_BATCHING_DIMENSIONS),
                            stk_node_ints(node, STK_ATTR_RHS_BATCHING_DIMENSIONS)};
  const stk_ints depth[] = {stk_node_ints(node, STK_ATTR_LHS_CONTRACTING_DIMENSIONS),
                            stk_node_ints(node, STK_ATTR_RHS_CONTRACTING_DIMENSIONS)};
  stk_product_sum sum = {0};
  int64_t strides[3][STK_MAX_RANK];
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    stk_term x = stk_operand(l, side);
    x.expr = stk_readable(l, x.expr, dtype);
    if (!stk_product_operand(l, x, &sum, side, strides[side])) return NULL;
  }
  const int64_t *order =
      shape.rank == 2 ? order_for_vectors(l, sum.buffers[STK_RHS], strides, depth) : NULL;
  for (int side = STK_LHS; side <= STK_RHS; side++)
    if (!order && stk_should_turn(l, node->operands[side]->shape))
      order = stk_turned_order(l, shape);
  stk_strides_in_order(shape, order ? order : wanted_order(l, batch[0].count), strides[STK_OUT]);
  sum.buffers[STK_OUT] = stk_new_buffer(l->draft, dtype, stk_shape_elements(shape));

  int out = 0;
  for (; out < batch[0].count; out++)
    sum.axes[sum.rank++] =
        (stk_product_axis){STK_BATCH,
                           shape.dims[out],
                           {strides[STK_LHS][batch[0].items[out]],
                            strides[STK_RHS][batch[1].items[out]], strides[STK_OUT][out]}};
  for (int side = STK_LHS; side <= STK_RHS; side++) {
    for (int a = 0; a < node->operands[side]->shape.rank; a++) {
      if (stk_ints_contain(batch[side], a) || stk_ints_contain(depth[side], a)) continue;
      stk_product_axis axis = {side == STK_LHS ? STK_ROWS : STK_COLS, shape.dims[out], {0}};
      axis.strides[side] = strides[side][a];
      axis.strides[STK_OUT] = strides[STK_OUT][out++];
      sum.axes[sum.rank++] = axis;
    }
  }
  for (int i = 0; i < depth[0].count; i++)
    sum.axes[sum.rank++] = (stk_product_axis){
        STK_DEPTH,
        node->operands[0]->shape.dims[depth[0].items[i]],
        {strides[STK_LHS][depth[0].items[i]], strides[STK_RHS][depth[1].items[i]], 0}};
  if (!stk_emit_product(l, &sum)) return NULL;
  stk_expr result =
      stk_expr_strided(l->arena, sum.buffers[STK_OUT], 0, shape.rank, shape.dims, strides[STK_OUT]);
  return stk_convert(l, result, shape.dtype);
}
