/* Gathers, scatters and dynamic slices. A fused loop works out where each box starts in the table,
 * and one kind of step then moves the boxes. */
#include "compiler/lower/lowering.h"

/* The attributes that a gather and a scatter have under different names. */
typedef struct {
  stk_ints box_axes;  /* of the gathered or scattered tensor: those that run inside a box */
  stk_ints index_map; /* the table's axis for each component of an index */
  stk_ints table_batch, index_batch;
  int64_t index_axis;
  int64_t sizes[STK_MAX_RANK]; /* of a box, along each axis of the table */
  int leading_axes;            /* that the table and that tensor both start with, whole */
} indexing;

/* A constant with the type and size of `like`. */
static stk_expr integer(stk_lowering *l, stk_expr like, int64_t value) {
  if (!like) return NULL;
  return stk_convert(l, stk_splat(l, STK_I64, (uint64_t)value, stk_loop_elements(like)),
                     stk_expr_dtype(like));
}

/* An index that `dtype` cannot hold stays outside any table that it can span. */
static stk_expr as_index(stk_lowering *l, stk_expr e, stk_dtype dtype) {
  if (!e) return NULL;
  stk_dtype from = stk_expr_dtype(e);
  if (from != dtype && stk_dtype_bits(from) >= stk_dtype_bits(dtype)) {
    e = stk_apply(l, STK_OP_MINIMUM, e, integer(l, e, dtype == STK_I32 ? INT32_MAX : INT64_MAX),
                  NULL);
    if (from == STK_I64) e = stk_apply(l, STK_OP_MAXIMUM, e, integer(l, e, -1), NULL);
  }
  return stk_convert(l, e, dtype);
}

static stk_expr clamped(stk_lowering *l, stk_expr index, int64_t highest) {
  if (highest == 0) return integer(l, index, 0);
  index = stk_apply(l, STK_OP_MAXIMUM, index, integer(l, index, 0), NULL);
  return stk_apply(l, STK_OP_MINIMUM, index, integer(l, index, highest), NULL);
}

static stk_expr advance(stk_lowering *l, stk_expr offsets, stk_expr index, int64_t stride) {
  stk_expr distance = stk_apply(l, STK_OP_MULTIPLY, index, integer(l, index, stride), NULL);
  return stk_apply(l, STK_OP_ADD, offsets, distance, NULL);
}

static stk_boxes new_indexed(stk_lowering *l, stk_shape table, const int64_t *sizes,
                             stk_expr offsets) {
  enum { SMALL_BOX = 256 };
  int64_t strides[STK_MAX_RANK];
  stk_dense_strides(table.dims, table.rank, strides);
  stk_buffer any = {.dtype = table.dtype};
  stk_expr box = stk_expr_strided(l->arena, &any, 0, table.rank, sizes, strides);
  if (!box || !offsets) return (stk_boxes){NULL, NULL};
  stk_indexed_step *step = STK_NEW(l->arena, stk_indexed_step, 1);
  *step = (stk_indexed_step){.count = stk_loop_elements(offsets),
                             .split_axis = -1,
                             .table_strips = 1,
                             .rank = (int)stk_max(box->rank, 2),
                             .dims = {1, 1},
                             .strides = {0, 1}};
  for (int d = 0; d < box->rank; d++) {
    step->dims[step->rank - box->rank + d] = box->dims[d];
    step->strides[step->rank - box->rank + d] = stk_expr_value(box)->access.strides[d];
  }
  step->whole_rows = step->rank == 2 && step->dims[0] == 1 && step->strides[1] == 1;
  for (int a = 0; a < table.rank; a++)
    step->whole_rows &= sizes[a] == 1 || sizes[a] == table.dims[a];
  if (step->count == 1 && stk_product(step->dims, step->rank) > SMALL_BOX)
    step->split_axis = step->dims[0] == 1;
  return (stk_boxes){step, offsets};
}

static bool simplifies(const stk_lowering *l) {
  return stk_compiler_option(l->draft->compiler, STK_OPTION_GATHER_SIMPLIFIER);
}

stk_expr stk_gather_boxes(stk_lowering *l, stk_boxes where, stk_expr table) {
  stk_indexed_step *step = where.step;
  stk_expr offsets = where.offsets;
  if (!step) return NULL;
  if (simplifies(l) && step->count == 1 && stk_expr_value(offsets)->kind == STK_CONSTANT) {
    if (stk_product(step->dims, step->rank) == stk_loop_elements(table)) return table;
    return stk_expr_strided(l->arena, stk_dense(l, table), (int64_t)stk_expr_value(offsets)->bits,
                            step->rank, step->dims, step->strides);
  }
  step->offsets = stk_dense(l, offsets);
  step->table = stk_dense(l, table);
  step->boxes = stk_new_buffer(l->draft, step->table->dtype,
                               step->count * stk_product(step->dims, step->rank));
  stk_emit(l, (stk_step){.kind = STK_STEP_GATHER, .indexed = step});
  return stk_expr_buffer(l->arena, step->boxes);
}

static stk_map_kernel combiner(const stk_lowering *l, stk_opcode op, stk_dtype dtype) {
  stk_map_kernel kernel = l->kernels->map[op][dtype];
  return kernel ? kernel : l->kernels->rows->combine_halves[op][dtype];
}

static stk_expr combined(stk_lowering *l, stk_opcode op, stk_expr old, stk_expr update) {
  return op == STK_OP_COUNT ? update : stk_apply(l, op, old, update, NULL);
}

/* One element in each row of a constant table, as in the gradient of a loss on integer labels, is a
 * comparison of positions, which fuses into its user. */
static stk_expr as_one_hot(stk_lowering *l, stk_boxes where, stk_opcode op, stk_expr table,
                           stk_expr updates) {
  int64_t rows = where.step->count, elements = stk_loop_elements(table);
  if (stk_expr_value(table)->kind != STK_CONSTANT || where.step->table_strips != rows ||
      rows == 1 || stk_loop_elements(updates) != rows || elements > INT32_MAX)
    return NULL;
  stk_shape shape = {STK_I32, 2, (int64_t[]){rows, elements / rows}};
  stk_term column = {stk_convert(l, where.offsets, STK_I32), {STK_I32, 1, &rows}};
  stk_expr hit = stk_compare(l, STK_EQ, stk_broadcast(l, column, &(int64_t){0}, shape),
                             stk_iota(l, (stk_shape){STK_I32, 1, &elements}, 0));
  stk_expr old = stk_splat(l, stk_expr_dtype(table), stk_expr_value(table)->bits, rows);
  column.expr = combined(l, op, old, updates);
  return stk_apply(l, STK_OP_SELECT, hit, stk_broadcast(l, column, &(int64_t){0}, shape), table);
}

static stk_scatter_split choose_split(const stk_lowering *l, const stk_indexed_step *step,
                                      stk_expr table) {
  enum { MANY_ELEMENTS = 4096, LONG_ROW_BYTES = 64, HITS_FOR_A_COPY = 16 };
  const stk_machine *machine = &l->draft->compiler->machine;
  int64_t elements = stk_loop_elements(table),
          size = (int64_t)stk_dtype_size(stk_expr_dtype(table));
  if (step->count == 1 || step->table_strips > 1 || step->boxes->elements < MANY_ELEMENTS)
    return STK_SCATTER_BY_SHARE;
  if (step->op == STK_OP_ADD && stk_is_constant(table, 0) && size >= 4 &&
      elements * HITS_FOR_A_COPY <= step->boxes->elements)
    return STK_SCATTER_BY_BOXES;
  bool slow = step->dims[1] * size >= LONG_ROW_BYTES || elements * size > machine->cache_bytes;
  return step->whole_rows && slow ? STK_SCATTER_BY_ROWS : STK_SCATTER_BY_SHARE;
}

stk_expr stk_scatter_boxes(stk_lowering *l, stk_boxes where, stk_opcode op, stk_expr table,
                           stk_expr updates) {
  stk_indexed_step *step = where.step;
  if (!step || !updates) return NULL;
  int64_t elements = stk_loop_elements(table);
  if (simplifies(l) && step->count == 1 && stk_loop_elements(updates) == elements) {
    stk_expr inside = stk_compare(l, STK_EQ, where.offsets, integer(l, where.offsets, 0));
    stk_expr updated = combined(l, op, table, updates);
    stk_expr result = stk_apply(l, STK_OP_SELECT, stk_filled(l, inside, elements), updated, table);
    if (result) return result;
  }
  stk_expr one_hot = simplifies(l) ? as_one_hot(l, where, op, table, updates) : NULL;
  if (one_hot) return one_hot;
  step->op = op;
  step->combine = op == STK_OP_COUNT ? NULL : combiner(l, op, stk_expr_dtype(table));
  step->offsets = stk_dense(l, where.offsets);
  step->boxes = stk_dense(l, updates);
  step->split = choose_split(l, step, table);
  step->table = step->split == STK_SCATTER_BY_BOXES
                    ? stk_new_buffer(l->draft, stk_expr_dtype(table), elements)
                    : stk_copy(l, table);
  stk_emit(l, (stk_step){.kind = STK_STEP_SCATTER, .indexed = step});
  return stk_expr_buffer(l->arena, step->table);
}

/* One box that spans the problems of a turned table is moved with both turned. The step is NULL
 * otherwise. */
static stk_boxes turned_box(stk_lowering *l, stk_boxes where, const int64_t *sizes, stk_shape box) {
  stk_term table = stk_operand(l, 0);
  if (!stk_is_turned(l, table) || !where.step || where.step->count > 1 || sizes[0] != l->problems ||
      box.rank == 0 || box.dims[0] != l->problems)
    return (stk_boxes){NULL, NULL};
  int64_t turned_sizes[STK_MAX_RANK] = {0};
  for (int a = 0; a < table.shape.rank; a++) turned_sizes[a] = sizes[(a + 1) % table.shape.rank];
  int64_t *dims = STK_NEW(l->arena, int64_t, table.shape.rank);
  for (int a = 0; a < table.shape.rank; a++) dims[a] = table.shape.dims[(a + 1) % table.shape.rank];
  table.shape.dims = dims;
  return new_indexed(
      l, table.shape, turned_sizes,
      stk_apply(l, STK_OP_MULTIPLY, where.offsets, integer(l, where.offsets, l->problems), NULL));
}

static stk_expr gather_turned(stk_lowering *l, stk_boxes where, const int64_t *sizes) {
  where = turned_box(l, where, sizes, l->node->results[0].shape);
  if (!where.step) return NULL;
  stk_expr table = stk_turn(l, stk_operand(l, 0).expr, l->problems);
  return stk_turn_back(l, stk_gather_boxes(l, where, table), l->problems);
}

static stk_expr scatter_turned(stk_lowering *l, stk_boxes where, const int64_t *sizes,
                               stk_opcode op, stk_term updates) {
  where = turned_box(l, where, sizes, updates.shape);
  if (!where.step) return NULL;
  stk_expr table = stk_turn(l, stk_operand(l, 0).expr, l->problems);
  table = stk_scatter_boxes(l, where, op, table, stk_turn(l, updates.expr, l->problems));
  return stk_turn_back(l, table, l->problems);
}

/* One box, whose start is given by the operands from `first` on. */
static stk_boxes dynamic_box(stk_lowering *l, const int64_t *sizes, int first) {
  stk_shape table = l->node->operands[0]->shape;
  int64_t strides[STK_MAX_RANK];
  stk_dense_strides(table.dims, table.rank, strides);
  stk_expr offset = stk_splat(l, STK_I64, 0, 1);
  for (int a = 0; a < table.rank; a++) {
    stk_expr start = as_index(l, stk_operand(l, first + a).expr, STK_I64);
    offset = advance(l, offset, clamped(l, start, table.dims[a] - sizes[a]), strides[a]);
  }
  return new_indexed(l, table, sizes, offset);
}

/* Worth lending instead of copying, unless it has a fixed place, which needs neither. */
static bool is_long_run(stk_boxes where) {
  return where.step && where.step->split_axis == 1 && where.step->strides[1] == 1 &&
         where.step->rank == 2 && stk_expr_value(where.offsets)->kind != STK_CONSTANT;
}

stk_expr stk_lower_dynamic_slice(stk_lowering *l) {
  stk_boxes where = dynamic_box(l, l->node->results[0].shape.dims, 1);
  stk_expr turned = gather_turned(l, where, l->node->results[0].shape.dims);
  if (turned) return turned;
  stk_expr run =
      is_long_run(where) ? stk_read_in_place(l, where.offsets, where.step->dims[1]) : NULL;
  return run ? run : stk_gather_boxes(l, where, stk_operand(l, 0).expr);
}

stk_expr stk_lower_dynamic_update(stk_lowering *l) {
  stk_term update = stk_operand(l, 1);
  stk_boxes where = dynamic_box(l, update.shape.dims, 2);
  stk_expr turned = scatter_turned(l, where, update.shape.dims, STK_OP_COUNT, update);
  if (turned) return turned;
  stk_expr table = is_long_run(where) ? stk_write_in_place(l, where.offsets, update.expr) : NULL;
  return table ? table
               : stk_scatter_boxes(l, where, STK_OP_COUNT, stk_operand(l, 0).expr, update.expr);
}

/* One component of every index. */
static stk_expr component(stk_lowering *l, stk_term indices, int64_t index_axis, int which) {
  stk_view view = {0};
  for (int a = 0; a < indices.shape.rank; a++) {
    if (a == index_axis)
      view.starts[a] = which;
    else
      stk_view_add(&view, indices.shape.dims[a], a, 1);
  }
  return stk_see(l, indices, &view);
}

/* As in x[:, ids]. Taken as a batch, these axes leave the boxes in the order of the result. */
static void take_leading_axes(const stk_lowering *l, indexing *how, stk_shape boxes) {
  enum { FEWEST_BOXES = 4 };
  stk_shape table = l->node->operands[0]->shape;
  if (how->table_batch.count ||
      stk_shape_elements(boxes) < FEWEST_BOXES * stk_product(how->sizes, table.rank))
    return;
  for (int a = 0; a < how->box_axes.count && how->box_axes.items[a] == a; a++) {
    if (table.dims[a] == 1 || how->sizes[a] != table.dims[a] || stk_ints_contain(how->index_map, a))
      return;
    how->sizes[how->leading_axes++] = 1;
  }
}

/* The boxes again in each of so many shares of the table. */
static stk_expr in_every_share(stk_lowering *l, stk_expr offsets, int64_t shares, bool may_skip) {
  if (!offsets) return NULL;
  stk_shape shape = {stk_expr_dtype(offsets), 2, (int64_t[]){shares, stk_loop_elements(offsets)}};
  stk_term first = {offsets, {shape.dtype, 1, shape.dims + 1}};
  offsets = stk_broadcast(l, first, &(int64_t){1}, shape);
  stk_expr moved = advance(l, offsets, stk_iota(l, shape, 0),
                           stk_shape_elements(l->node->operands[0]->shape) / shares);
  if (!may_skip) return moved;
  return stk_apply(l, STK_OP_SELECT, stk_compare(l, STK_LT, offsets, integer(l, offsets, 0)),
                   offsets, moved);
}

/* A gather moves a box that sticks out back into the table; a scatter skips it. */
static stk_boxes indexed_boxes(stk_lowering *l, const indexing *how, bool skip_outside) {
  stk_shape table = l->node->operands[0]->shape;
  stk_term indices = stk_operand(l, 1);
  stk_dtype dtype = stk_shape_elements(table) < INT32_MAX ? STK_I32 : STK_I64;
  stk_shape batch = {dtype, indices.shape.rank, indices.shape.dims};
  int64_t *batch_dims = stk_reshaped(l, &batch);
  if (how->index_axis < batch.rank) batch_dims[how->index_axis] = 1;
  int64_t count = stk_shape_elements(batch);
  int64_t strides[STK_MAX_RANK];
  stk_dense_strides(table.dims, table.rank, strides);

  stk_expr offsets = stk_splat(l, dtype, 0, count);
  int64_t strips = 1;
  int leading = 0; /* so many first axes of the table are the first axes of the indices */
  for (int i = 0; i < how->table_batch.count; i++) {
    int64_t axis = how->table_batch.items[i], index_axis = how->index_batch.items[i];
    offsets = advance(l, offsets, stk_iota(l, batch, (int)index_axis), strides[axis]);
    if (axis == leading && index_axis == leading) strips *= table.dims[leading++];
  }
  stk_expr inside = stk_splat(l, STK_BOOL, 1, count);
  for (int i = 0; i < how->index_map.count; i++) {
    int64_t axis = how->index_map.items[i];
    stk_expr wanted = as_index(l, component(l, indices, how->index_axis, i), dtype);
    stk_expr start = clamped(l, wanted, table.dims[axis] - how->sizes[axis]);
    offsets = advance(l, offsets, start, strides[axis]);
    if (skip_outside)
      inside = stk_apply(l, STK_OP_AND, inside, stk_compare(l, STK_EQ, start, wanted), NULL);
  }
  offsets = stk_apply(l, STK_OP_SELECT, inside, offsets, integer(l, offsets, -1));
  if (how->leading_axes) {
    strips = stk_product(table.dims, how->leading_axes);
    offsets = in_every_share(l, offsets, strips, skip_outside);
    if (!skip_outside && strips < 4 * (int64_t)l->draft->compiler->machine.tiles) strips = 1;
  }
  stk_boxes where = new_indexed(l, table, how->sizes, offsets);
  if (where.step) where.step->table_strips = strips;
  return where;
}

/* The axes of the gathered or scattered tensor, with those inside a box last. */
static void boxes_last(const indexing *how, int rank, int64_t *order) {
  int at = 0;
  for (int a = 0; a < rank; a++)
    if (a < how->leading_axes || !stk_ints_contain(how->box_axes, a)) order[at++] = a;
  for (int i = how->leading_axes; i < how->box_axes.count; i++)
    order[at++] = how->box_axes.items[i];
}

stk_expr stk_lower_gather(stk_lowering *l) {
  const stk_node *node = l->node;
  indexing how = {stk_node_ints(node, STK_ATTR_OFFSET_DIMS),
                  stk_node_ints(node, STK_ATTR_START_INDEX_MAP),
                  stk_node_ints(node, STK_ATTR_OPERAND_BATCHING_DIMS),
                  stk_node_ints(node, STK_ATTR_START_INDICES_BATCHING_DIMS),
                  stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM),
                  {0},
                  0};
  stk_ints sizes = stk_node_ints(node, STK_ATTR_SLICE_SIZES);
  for (int a = 0; a < sizes.count; a++) how.sizes[a] = sizes.items[a];
  if (stk_product(how.sizes, sizes.count) == 0) return NULL;
  stk_shape shape = node->results[0].shape;
  take_leading_axes(l, &how, shape);
  stk_boxes where = indexed_boxes(l, &how, false);
  stk_expr turned = gather_turned(l, where, how.sizes);
  if (turned) return turned;
  stk_term gathered = {stk_gather_boxes(l, where, stk_operand(l, 0).expr), shape};
  int64_t order[STK_MAX_RANK];
  boxes_last(&how, shape.rank, order);
  int64_t *dims = stk_reshaped(l, &gathered.shape);
  for (int a = 0; a < shape.rank; a++) dims[a] = shape.dims[order[a]];
  return stk_broadcast(l, gathered, order, shape);
}

/* The one op that the body applies to the old element and the update, or STK_OP_COUNT. */
static stk_opcode scatter_op(const stk_region *body) {
  const stk_node *node = body->results.items[0]->node;
  bool in_order = body->nodes.count == 1 && node && node->operand_count == 2 &&
                  node->operands[0] == body->params.items[0] &&
                  node->operands[1] == body->params.items[1];
  return in_order && node->op == STK_OP_SUBTRACT ? node->op : stk_combiner_of(body);
}

stk_expr stk_lower_scatter(stk_lowering *l) {
  const stk_node *node = l->node;
  const stk_region *body = node->regions.items[0];
  stk_term table = stk_operand(l, 0), updates = stk_operand(l, 2);
  if (table.shape.dtype != node->results[0].shape.dtype) return NULL;
  stk_opcode op = STK_OP_COUNT;
  if (body->results.items[0] != body->params.items[1]) {
    op = scatter_op(body);
    if (op == STK_OP_COUNT || !combiner(l, op, table.shape.dtype)) return NULL;
  }
  indexing how = {stk_node_ints(node, STK_ATTR_UPDATE_WINDOW_DIMS),
                  stk_node_ints(node, STK_ATTR_SCATTER_DIMS_TO_OPERAND_DIMS),
                  stk_node_ints(node, STK_ATTR_INPUT_BATCHING_DIMS),
                  stk_node_ints(node, STK_ATTR_SCATTER_INDICES_BATCHING_DIMS),
                  stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM),
                  {0},
                  0};
  for (int a = 0, next = 0; a < table.shape.rank; a++) {
    bool single = stk_ints_contain(stk_node_ints(node, STK_ATTR_INSERTED_WINDOW_DIMS), a) ||
                  stk_ints_contain(how.table_batch, a);
    how.sizes[a] = single ? 1 : updates.shape.dims[how.box_axes.items[next++]];
  }
  take_leading_axes(l, &how, updates.shape);
  stk_boxes where = indexed_boxes(l, &how, true);
  stk_expr turned = scatter_turned(l, where, how.sizes, op, updates);
  if (turned) return turned;
  int64_t order[STK_MAX_RANK];
  boxes_last(&how, updates.shape.rank, order);
  stk_scattered made = {where, stk_transposed(l, updates, order).expr};
  if (where.step && where.step->whole_rows && where.step->table_strips == 1 && made.updates &&
      op == STK_OP_ADD && stk_is_constant(table.expr, 0)) {
    made.where.step = stk_arena_copy(l->arena, where.step, 1, sizeof *where.step);
    l->values[node->results[0].id].scattered = stk_arena_copy(l->arena, &made, 1, sizeof made);
  }
  return stk_scatter_boxes(l, where, op, table.expr, made.updates);
}
