/* Ops that only make or rearrange elements. Most become a change of strides. */
#include "compiler/lower/lowering.h"

int64_t *stk_reshaped(stk_lowering *l, stk_shape *shape) {
  int64_t *dims = stk_arena_copy(l->arena, shape->dims, (size_t)shape->rank, sizeof *dims);
  shape->dims = dims;
  return dims;
}

stk_expr stk_see(stk_lowering *l, stk_term term, const stk_view *view) {
  if (!term.expr) return NULL;
  stk_expr seen = stk_expr_view(l->arena, term.expr, term.shape, view);
  if (seen) return seen;
  stk_expr dense = stk_expr_buffer(l->arena, stk_dense(l, term.expr));
  return stk_expr_view(l->arena, dense, term.shape, view);
}

stk_expr stk_broadcast(stk_lowering *l, stk_term term, const int64_t *axes, stk_shape shape) {
  if (stk_shape_elements(shape) > stk_shape_elements(term.shape))
    term.expr = stk_computed(l, term.expr);
  stk_view view = {0};
  for (int a = 0; a < shape.rank; a++) stk_view_add(&view, shape.dims[a], 0, 0);
  for (int a = 0; a < term.shape.rank; a++) {
    view.dims[axes[a]].axis = a;
    view.dims[axes[a]].step = term.shape.dims[a] != 1;
  }
  return stk_see(l, term, &view);
}

stk_expr stk_filled(stk_lowering *l, stk_expr scalar, int64_t elements) {
  return stk_broadcast(l, (stk_term){.expr = scalar}, NULL,
                       (stk_shape){.rank = 1, .dims = &elements});
}

stk_term stk_transposed(stk_lowering *l, stk_term term, const int64_t *order) {
  stk_shape shape = term.shape;
  int64_t *dims = stk_reshaped(l, &shape);
  stk_view view = {0};
  for (int a = 0; a < shape.rank; a++) {
    dims[a] = term.shape.dims[order[a]];
    stk_view_add(&view, dims[a], (int)order[a], 1);
  }
  return (stk_term){stk_see(l, term, &view), shape};
}

stk_expr stk_iota(stk_lowering *l, stk_shape shape, int axis) {
  const int64_t *size = &shape.dims[axis];
  stk_instr index = {.kind = STK_INDEX, .dtype = *size > INT32_MAX ? STK_I64 : STK_I32};
  stk_expr line = stk_convert(l, stk_expr_flat(l->arena, index, *size), shape.dtype);
  return stk_broadcast(l, (stk_term){line, {shape.dtype, 1, size}}, &(int64_t){axis}, shape);
}

stk_expr stk_lower_constant(stk_lowering *l) {
  stk_shape shape = l->node->results[0].shape;
  stk_bytes value = stk_node_bytes(l->node, STK_ATTR_VALUE);
  size_t size = stk_dtype_size(shape.dtype);
  int64_t elements = stk_shape_elements(shape);
  if (value.size == size && size <= sizeof(uint64_t)) {
    uint64_t bits = 0;
    memcpy(&bits, value.data, size);
    return stk_splat(l, shape.dtype, bits, elements);
  }
  stk_buffer *buffer = stk_new_buffer(l->draft, shape.dtype, (int64_t)(value.size / size));
  buffer->place = (stk_place){.home = STK_IN_PROGRAM, .data = value.data};
  buffer->read_only = true;
  stk_expr stored = stk_expr_buffer(l->arena, buffer);
  return value.size == size ? stk_filled(l, stored, elements) : stored;
}

stk_expr stk_lower_iota(stk_lowering *l) {
  return stk_iota(l, l->node->results[0].shape,
                  (int)stk_node_int(l->node, STK_ATTR_IOTA_DIMENSION));
}

stk_expr stk_lower_broadcast(stk_lowering *l) {
  stk_ints axes = stk_node_ints(l->node, STK_ATTR_BROADCAST_DIMENSIONS);
  return stk_broadcast(l, stk_operand(l, 0), axes.items, l->node->results[0].shape);
}

stk_expr stk_lower_reshape(stk_lowering *l) { return stk_operand(l, 0).expr; }

stk_expr stk_lower_transpose(stk_lowering *l) {
  return stk_transposed(l, stk_operand(l, 0), stk_node_ints(l->node, STK_ATTR_PERMUTATION).items)
      .expr;
}

stk_expr stk_lower_reverse(stk_lowering *l) {
  stk_term x = stk_operand(l, 0);
  stk_view view = {0};
  for (int a = 0; a < x.shape.rank; a++) {
    bool reversed = stk_ints_contain(stk_node_ints(l->node, STK_ATTR_DIMENSIONS), a);
    view.starts[a] = reversed ? x.shape.dims[a] - 1 : 0;
    stk_view_add(&view, x.shape.dims[a], a, reversed ? -1 : 1);
  }
  return stk_see(l, x, &view);
}

/* `steps` may be NULL. */
static stk_expr slice(stk_lowering *l, stk_term term, const int64_t *starts, const int64_t *sizes,
                      const int64_t *steps) {
  stk_view view = {0};
  for (int a = 0; a < term.shape.rank; a++) {
    view.starts[a] = starts[a];
    stk_view_add(&view, sizes[a], a, steps ? steps[a] : 1);
  }
  return stk_see(l, term, &view);
}

stk_expr stk_lower_slice(stk_lowering *l) {
  return slice(l, stk_operand(l, 0), stk_node_ints(l->node, STK_ATTR_START_INDICES).items,
               l->node->results[0].shape.dims, stk_node_ints(l->node, STK_ATTR_STRIDES).items);
}

/* A new buffer with its axes in `order`, or row-major if that is NULL. */
static stk_term blank(stk_lowering *l, stk_shape shape, const int64_t *order, bool written_once) {
  stk_buffer *buffer = stk_new_buffer(l->draft, shape.dtype, stk_shape_elements(shape));
  buffer->written_once = written_once;
  int64_t strides[STK_MAX_RANK];
  stk_strides_in_order(shape, order, strides);
  return (stk_term){stk_expr_strided(l->arena, buffer, 0, shape.rank, shape.dims, strides), shape};
}

void stk_strides_in_order(stk_shape shape, const int64_t *order, int64_t *strides) {
  int64_t stride = 1;
  for (int at = shape.rank - 1; at >= 0; at--) {
    int64_t axis = order ? order[at] : at;
    strides[axis] = stride;
    stride *= shape.dims[axis];
  }
}

stk_expr stk_lower_concatenate(stk_lowering *l) {
  if (l->node->operand_count == 1) return stk_operand(l, 0).expr;
  stk_term whole =
      blank(l, l->node->results[0].shape, stk_turned_order(l, l->node->results[0].shape), true);
  int64_t axis = stk_node_int(l->node, STK_ATTR_DIMENSION);
  int64_t starts[STK_MAX_RANK] = {0};
  for (int i = 0; i < l->node->operand_count; i++) {
    stk_term piece = stk_operand(l, i);
    if (piece.shape.dims[axis] == 0) continue;
    if (!stk_store(l, piece.expr, slice(l, whole, starts, piece.shape.dims, NULL))) return NULL;
    starts[axis] += piece.shape.dims[axis];
  }
  return whole.expr;
}

static bool fill_box(stk_lowering *l, stk_term whole, stk_expr scalar, const int64_t *starts,
                     const int64_t *sizes) {
  int64_t elements = stk_product(sizes, whole.shape.rank);
  return elements == 0 ||
         stk_store(l, stk_filled(l, scalar, elements), slice(l, whole, starts, sizes, NULL));
}

stk_term stk_pad_edges(stk_lowering *l, stk_term term, stk_expr scalar, const int64_t *low,
                       const int64_t *high, const int64_t *order) {
  stk_shape shape = term.shape;
  int64_t *dims = stk_reshaped(l, &shape);
  for (int a = 0; a < shape.rank; a++) dims[a] += low[a] + high[a];
  if (!stk_shape_is_valid(shape)) return (stk_term){NULL, term.shape};
  stk_term whole = blank(l, shape, order, true);
  scalar = stk_computed(l, scalar);
  /* The box shrinks to the inside, one axis at a time, and leaves two edges behind each time. */
  int64_t starts[STK_MAX_RANK] = {0};
  int64_t *sizes = stk_reshaped(l, &shape);
  bool written = true;
  for (int a = 0; a < shape.rank; a++) {
    sizes[a] = low[a];
    written &= fill_box(l, whole, scalar, starts, sizes);
    starts[a] = low[a] + term.shape.dims[a];
    sizes[a] = high[a];
    written &= fill_box(l, whole, scalar, starts, sizes);
    starts[a] = low[a];
    sizes[a] = term.shape.dims[a];
  }
  if (!written || !stk_store(l, term.expr, slice(l, whole, starts, sizes, NULL))) whole.expr = NULL;
  return whole;
}

stk_expr stk_lower_pad(stk_lowering *l) {
  stk_term x = stk_operand(l, 0);
  stk_expr scalar = stk_operand(l, 1).expr;
  stk_shape shape = l->node->results[0].shape;
  stk_ints low = stk_node_ints(l->node, STK_ATTR_EDGE_PADDING_LOW);
  stk_ints interior = stk_node_ints(l->node, STK_ATTR_INTERIOR_PADDING);
  int64_t first[STK_MAX_RANK] = {0}, before[STK_MAX_RANK] = {0};
  int64_t after[STK_MAX_RANK] = {0}, steps[STK_MAX_RANK] = {0};
  stk_shape kept = x.shape; /* negative edges cut some of the operand off */
  int64_t *sizes = stk_reshaped(l, &kept);
  bool spread = false;
  for (int a = 0; a < shape.rank; a++) {
    steps[a] = interior.items[a] + 1;
    first[a] = stk_ceil_div(stk_max(0, -low.items[a]), steps[a]);
    before[a] = low.items[a] + first[a] * steps[a];
    sizes[a] = stk_min(sizes[a] - first[a], stk_ceil_div(shape.dims[a] - before[a], steps[a]));
    if (sizes[a] <= 0) return stk_filled(l, scalar, stk_shape_elements(shape));
    after[a] = shape.dims[a] - before[a] - sizes[a];
    spread |= steps[a] > 1;
  }
  stk_term inside = {slice(l, x, first, sizes, NULL), kept};
  if (stk_shape_same_dims(kept, shape)) return inside.expr;
  if (!spread)
    return stk_pad_edges(l, inside, scalar, before, after, stk_turned_order(l, shape)).expr;
  stk_buffer *filled = stk_copy(l, stk_filled(l, scalar, stk_shape_elements(shape)));
  stk_term whole = {stk_expr_buffer(l->arena, filled), shape};
  return stk_store(l, inside.expr, slice(l, whole, before, sizes, steps)) ? whole.expr : NULL;
}
