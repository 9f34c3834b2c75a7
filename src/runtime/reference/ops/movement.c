/* Ops that make elements or move them by a fixed rule. */
#include "base/util.h"
#include "runtime/reference/evaluation.h"
#include "runtime/reference/scalar.h"
#include "runtime/reference/walk.h"

/* Where a box of elements lies in a tensor. */
typedef struct {
  int64_t offset;
  stk_strides strides;
} view;

static view whole(stk_shape shape) { return (view){0, stk_strides_of(shape)}; }

/* Copies a box with the dimensions of `shape` into the result. */
static stk_status copy_box(const stk_evaluation *eval, stk_shape shape, const view *to,
                           const void *source, const view *from) {
  stk_walk walk;
  stk_walk_init(&walk);
  for (int i = 0; i < shape.rank; i++)
    stk_walk_add(&walk, shape.dims[i], to->strides.of[i], from->strides.of[i], 0);
  stk_walk_axis inner = stk_walk_take_inner(&walk);
  stk_walk_copy(&walk, inner, stk_dtype_size(shape.dtype), eval->results[0], to->offset, source,
                from->offset);
  return STK_OK;
}

/* The whole result is this view of the first operand. */
static stk_status copy_view(const stk_evaluation *eval, const view *from) {
  view to = whole(stk_result_shape(eval, 0));
  return copy_box(eval, stk_result_shape(eval, 0), &to, eval->operands[0], from);
}

stk_status stk_eval_constant(const stk_evaluation *eval) {
  stk_shape shape = stk_result_shape(eval, 0);
  stk_bytes value = stk_node_bytes(eval->node, STK_ATTR_VALUE);
  if ((int64_t)value.size == stk_shape_bytes(shape))
    stk_copy_tensor(shape, eval->results[0], value.data);
  else
    stk_fill(shape, eval->results[0], value.data);
  return STK_OK;
}

stk_status stk_eval_iota(const stk_evaluation *eval) {
  stk_shape shape = stk_result_shape(eval, 0);
  int axis = (int)stk_node_int(eval->node, STK_ATTR_IOTA_DIMENSION);
  stk_shape row = {shape.dtype, shape.rank - axis - 1, shape.dims + axis + 1};
  int64_t row_bytes = stk_shape_bytes(row), block_bytes = row_bytes * shape.dims[axis];
  char *result = eval->results[0];
  for (int64_t i = 0; i < shape.dims[axis]; i++) {
    stk_scalar element;
    stk_convert_elements(STK_I64, &i, shape.dtype, &element, 1);
    stk_fill(row, result + i * row_bytes, &element);
  }
  for (int64_t block = 1, blocks = stk_product(shape.dims, axis); block < blocks; block++)
    memcpy(result + block * block_bytes, result, (size_t)block_bytes);
  return STK_OK;
}

stk_status stk_eval_copy(const stk_evaluation *eval) {
  for (int i = 0; i < eval->node->result_count; i++)
    stk_copy_tensor(stk_result_shape(eval, i), eval->results[i], eval->operands[i]);
  return STK_OK;
}

/* Types narrower than a byte are stored a byte an element, but cast as if packed, low bits first.
 */
stk_status stk_eval_bitcast_convert(const stk_evaluation *eval) {
  stk_shape result = stk_result_shape(eval, 0);
  int from = (int)stk_min(stk_dtype_bits(stk_operand_shape(eval, 0).dtype), 8);
  int to = (int)stk_min(stk_dtype_bits(result.dtype), 8);
  if (from == to) return stk_eval_copy(eval);
  const uint8_t *source = eval->operands[0];
  uint8_t *target = eval->results[0];
  int64_t bytes = stk_shape_bytes(result);
  memset(target, 0, (size_t)bytes);
  for (int64_t bit = 0; bit < bytes * to; bit++)
    target[bit / to] |= (uint8_t)((source[bit / from] >> bit % from & 1) << bit % to);
  return STK_OK;
}

stk_status stk_eval_broadcast_in_dim(const stk_evaluation *eval) {
  stk_shape operand = stk_operand_shape(eval, 0);
  stk_ints axes = stk_node_ints(eval->node, STK_ATTR_BROADCAST_DIMENSIONS);
  stk_strides strides = stk_strides_of(operand);
  view from = {0};
  for (int i = 0; i < operand.rank; i++)
    if (operand.dims[i] != 1) from.strides.of[axes.items[i]] = strides.of[i];
  return copy_view(eval, &from);
}

stk_status stk_eval_transpose(const stk_evaluation *eval) {
  stk_transpose(stk_operand_shape(eval, 0), eval->operands[0],
                stk_node_ints(eval->node, STK_ATTR_PERMUTATION).items, eval->results[0]);
  return STK_OK;
}

stk_status stk_eval_reverse(const stk_evaluation *eval) {
  stk_shape operand = stk_operand_shape(eval, 0);
  stk_ints axes = stk_node_ints(eval->node, STK_ATTR_DIMENSIONS);
  view from = whole(operand);
  for (int i = 0; i < operand.rank; i++) {
    if (!stk_ints_contain(axes, i)) continue;
    from.offset += (operand.dims[i] - 1) * from.strides.of[i];
    from.strides.of[i] *= -1;
  }
  return copy_view(eval, &from);
}

stk_status stk_eval_slice(const stk_evaluation *eval) {
  stk_shape result = stk_result_shape(eval, 0);
  stk_ints starts = stk_node_ints(eval->node, STK_ATTR_START_INDICES);
  stk_ints steps = stk_node_ints(eval->node, STK_ATTR_STRIDES);
  view from = whole(stk_operand_shape(eval, 0));
  for (int i = 0; i < result.rank; i++) {
    from.offset += starts.items[i] * from.strides.of[i];
    if (result.dims[i] > 1) from.strides.of[i] *= steps.items[i];
  }
  return copy_view(eval, &from);
}

/* Negative padding cuts elements off, so only a box of the operand is kept. */
stk_status stk_eval_pad(const stk_evaluation *eval) {
  stk_shape operand = stk_operand_shape(eval, 0), result = stk_result_shape(eval, 0);
  stk_ints low = stk_node_ints(eval->node, STK_ATTR_EDGE_PADDING_LOW);
  stk_ints interior = stk_node_ints(eval->node, STK_ATTR_INTERIOR_PADDING);
  stk_fill(result, eval->results[0], eval->operands[1]);
  view from = whole(operand), to = whole(result);
  int64_t kept[STK_MAX_RANK];
  for (int i = 0; i < operand.rank; i++) {
    int64_t pitch = interior.items[i] + 1;
    int64_t first = stk_ceil_div(stk_max(-low.items[i], 0), pitch);
    int64_t end = stk_ceil_div(stk_max(result.dims[i] - low.items[i], 0), pitch);
    kept[i] = stk_min(end, operand.dims[i]) - first;
    if (kept[i] <= 0) return STK_OK;
    from.offset += first * from.strides.of[i];
    to.offset += (low.items[i] + first * pitch) * to.strides.of[i];
    if (kept[i] > 1) to.strides.of[i] *= pitch;
  }
  stk_shape box = {operand.dtype, operand.rank, kept};
  return copy_box(eval, box, &to, eval->operands[0], &from);
}

stk_status stk_eval_concatenate(const stk_evaluation *eval) {
  int64_t axis = stk_node_int(eval->node, STK_ATTR_DIMENSION);
  view to = whole(stk_result_shape(eval, 0));
  for (int i = 0; i < eval->node->operand_count; i++) {
    stk_shape part = stk_operand_shape(eval, i);
    view from = whole(part);
    STK_TRY(copy_box(eval, part, &to, eval->operands[i], &from));
    to.offset += part.dims[axis] * to.strides.of[axis];
  }
  return STK_OK;
}

/* The box of the first operand that starts at the last operands, moved to lie within it. */
static view dynamic_box(const stk_evaluation *eval, stk_shape box) {
  stk_shape operand = stk_operand_shape(eval, 0);
  int first_start = eval->node->operand_count - operand.rank;
  view placed = whole(operand);
  for (int i = 0; i < operand.rank; i++) {
    int64_t start = stk_load_index(stk_operand_shape(eval, first_start + i).dtype,
                                   eval->operands[first_start + i], 0);
    placed.offset += stk_clamp(start, 0, operand.dims[i] - box.dims[i]) * placed.strides.of[i];
  }
  return placed;
}

stk_status stk_eval_dynamic_slice(const stk_evaluation *eval) {
  view from = dynamic_box(eval, stk_result_shape(eval, 0));
  return copy_view(eval, &from);
}

stk_status stk_eval_dynamic_update_slice(const stk_evaluation *eval) {
  stk_shape update = stk_operand_shape(eval, 1);
  view from = whole(update), to = dynamic_box(eval, update);
  STK_TRY(stk_eval_copy(eval));
  return copy_box(eval, update, &to, eval->operands[1], &from);
}
