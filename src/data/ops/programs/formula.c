#include "data/ops/programs/formula.h"

#include "base/bytes.h"
#include "data/ops/support.h"
#include "ir/verify.h"

typedef struct stk_term term;

/* Every value has a first axis for the elements, which the terms' own axes do not count. */
typedef struct {
  const stk_formula *formula;
  const stk_shape *params;
  int64_t count;
  stk_graph *graph;
  const term *term;
  stk_value **operands; /* the term's, and room for one more */
} builder;

typedef struct {
  const char *name;
  int operands, least_numbers; /* the first may be STK_ANY_COUNT in the table */
  stk_status (*build)(builder *self, stk_value **out);
} term_kind;

struct stk_term {
  term_kind kind;
  stk_opcode op; /* if elementwise */
  stk_dtype dtype;
  const int64_t *operands;
  stk_ints numbers;
  const void *value;
};

static stk_value *add(builder *self, stk_opcode op, stk_value *const *operands, int count,
                      stk_shape shape) {
  return stk_region_add_node(self->graph, self->graph->main, op, operands, count, &shape, 1)
      ->results;
}

static stk_value *with(builder *self, stk_value *value, stk_attr_key key, const int64_t *items,
                       int count) {
  stk_node_set_ints(self->graph, value->node, key, items, count);
  return value;
}

static stk_value *reshaped(builder *self, stk_value *value, const stk_sizes *dims) {
  return add(self, STK_OP_RESHAPE, &value, 1, stk_sizes_shape(value->shape.dtype, dims));
}

static stk_shape_text describe(const stk_value *value) {
  return stk_shape_format(
      (stk_shape){value->shape.dtype, value->shape.rank - 1, value->shape.dims + 1});
}

static stk_status mismatch(const builder *self, const stk_value *a, const stk_value *b) {
  return STK_INVALID("%s: the shapes %s and %s do not fit together", self->term->kind.name,
                     describe(a).text, describe(b).text);
}

static int aligned_axis(int axis, int rank, int wider_rank) {
  return axis ? axis + wider_rank - rank : 0;
}

static stk_value *stretched(builder *self, stk_value *value, const stk_sizes *dims) {
  stk_shape shape = stk_sizes_shape(value->shape.dtype, dims);
  if (stk_shape_same_dims(shape, value->shape)) return value;
  int64_t axes[STK_MOST_SIZES];
  int rank = value->shape.rank;
  for (int axis = 0; axis < rank; axis++) axes[axis] = aligned_axis(axis, rank, shape.rank);
  return with(self, add(self, STK_OP_BROADCAST_IN_DIM, &value, 1, shape),
              STK_ATTR_BROADCAST_DIMENSIONS, axes, rank);
}

/* The dimensions that the operands broadcast to, leaving out the last `spared` axes of each. */
static stk_status common_dims(const builder *self, int spared, stk_sizes *out) {
  int count = self->term->kind.operands;
  *out = (stk_sizes){0};
  for (int i = 0; i < count; i++)
    out->count = (int)stk_max(out->count, self->operands[i]->shape.rank - spared);
  for (int axis = 0; axis < out->count; axis++) out->items[axis] = 1;
  for (int i = 0; i < count; i++) {
    stk_shape shape = self->operands[i]->shape;
    for (int axis = 0; axis < shape.rank - spared; axis++) {
      int64_t *size = &out->items[aligned_axis(axis, shape.rank - spared, out->count)];
      if (shape.dims[axis] == 1) continue;
      if (*size != 1 && *size != shape.dims[axis])
        return mismatch(self, self->operands[i ? i - 1 : 0], self->operands[i]);
      *size = shape.dims[axis];
    }
  }
  return STK_OK;
}

/* Numbers: for compare, the direction. */
static stk_status build_elementwise(builder *self, stk_value **out) {
  const term *at = self->term;
  stk_sizes dims;
  STK_TRY(common_dims(self, 0, &dims));
  for (int i = 0; i < at->kind.operands; i++)
    self->operands[i] = stretched(self, self->operands[i], &dims);
  *out = add(self, at->op, self->operands, at->kind.operands, stk_sizes_shape(at->dtype, &dims));
  if (at->op == STK_OP_COMPARE)
    with(self, *out, STK_ATTR_COMPARISON_DIRECTION, at->numbers.items, at->numbers.count);
  return STK_OK;
}

static stk_status constant(builder *self, int rank, stk_value **out) {
  const term *at = self->term;
  if (!at->value) return STK_INVALID("%s needs a value", at->kind.name);
  *out = add(self, STK_OP_CONSTANT, NULL, 0, (stk_shape){at->dtype, rank, &(int64_t){1}});
  stk_node_set_bytes(self->graph, (*out)->node, STK_ATTR_VALUE, at->value,
                     stk_dtype_size(at->dtype));
  return STK_OK;
}

static stk_status build_scalar(builder *self, stk_value **out) { return constant(self, 1, out); }

static stk_status axis_of(const builder *self, int number, int64_t *out) {
  int axis = 0;
  STK_TRY(stk_resolve_axis(self->term->numbers.items[number], self->operands[0]->shape.rank - 1,
                           &axis));
  *out = axis + 1;
  return STK_OK;
}

static stk_value *iota(builder *self, int64_t axis) {
  stk_shape shape = self->operands[0]->shape;
  shape.dtype = self->term->dtype;
  return with(self, add(self, STK_OP_IOTA, NULL, 0, shape), STK_ATTR_IOTA_DIMENSION, &axis, 1);
}

/* The position of each of the operand's values. Numbers: the axis. */
static stk_status build_positions(builder *self, stk_value **out) {
  int64_t axis = 0;
  STK_TRY(axis_of(self, 0, &axis));
  *out = iota(self, axis);
  return STK_OK;
}

/* Gives a node a body that takes a pair of scalars for each of `pairs` operands, and applies `op`
 * to the first pair. */
static stk_value *add_body(builder *self, stk_node *node, int pairs, stk_opcode op,
                           stk_dtype dtype) {
  stk_region *body = stk_region_new(self->graph);
  for (int i = 0; i < 2 * pairs; i++)
    stk_region_add_param(self->graph, body,
                         (stk_shape){node->operands[i / 2]->shape.dtype, 0, NULL});
  stk_shape scalar = {dtype, 0, NULL};
  stk_value *result =
      stk_region_add_node(self->graph, body, op, body->params.items, 2, &scalar, 1)->results;
  stk_region_add_result(self->graph, body, result);
  STK_PUSH(&self->graph->arena, node->regions, body);
  return result;
}

static stk_status combiner(const builder *self, stk_opcode *out) {
  static const stk_opcode ops[] = {STK_OP_ADD,     STK_OP_MULTIPLY, STK_OP_MINIMUM,
                                   STK_OP_MAXIMUM, STK_OP_AND,      STK_OP_OR};
  uint64_t index = (uint64_t)self->term->numbers.items[0];
  if (index >= STK_COUNT_OF(ops)) return STK_INVALID("there is no such reduction");
  *out = ops[index];
  return STK_OK;
}

/* Numbers: the combiner, whether to keep the axes, whether to take all, and else which.
 * Value: the identity. */
static stk_status build_reduce(builder *self, stk_value **out) {
  stk_ints numbers = self->term->numbers;
  stk_shape from = self->operands[0]->shape;
  uint64_t chosen = numbers.items[2] ? ~UINT64_C(1) : 0;
  for (int i = 3; i < numbers.count; i++) {
    int64_t axis = 0;
    STK_TRY(axis_of(self, i, &axis));
    chosen |= UINT64_C(1) << axis;
  }
  stk_sizes axes = {0}, dims = {0}, kept = {0};
  for (int64_t axis = 0; axis < from.rank; axis++) {
    bool goes = chosen >> axis & 1;
    stk_sizes_add(goes ? &axes : &dims, goes ? &axis : &from.dims[axis], 1);
    kept.items[kept.count++] = goes ? 1 : from.dims[axis];
  }
  stk_opcode op = STK_OP_ADD;
  STK_TRY(combiner(self, &op));
  STK_TRY(constant(self, 0, &self->operands[1]));
  *out = add(self, STK_OP_REDUCE, self->operands, 2, stk_sizes_shape(from.dtype, &dims));
  add_body(self, with(self, *out, STK_ATTR_DIMENSIONS, axes.items, axes.count)->node, 1, op,
           from.dtype);
  if (numbers.items[1]) *out = reshaped(self, *out, &kept);
  return STK_OK;
}

/* Running totals, in steps of doubling reach. Numbers: the combiner and the axis.
 * Value: the identity. */
static stk_status build_scan(builder *self, stk_value **out) {
  stk_shape shape = self->operands[0]->shape;
  stk_opcode op = STK_OP_ADD;
  int64_t axis = 0;
  stk_value *pair[2] = {self->operands[0]};
  stk_value *identity = NULL;
  STK_TRY(combiner(self, &op));
  STK_TRY(axis_of(self, 1, &axis));
  STK_TRY(constant(self, 0, &identity));
  int64_t amounts[STK_MOST_SIZES] = {0};
  for (int64_t reach = 1; reach < shape.dims[axis]; reach *= 2) {
    pair[1] = add(self, STK_OP_PAD, (stk_value *[]){pair[0], identity}, 2, shape);
    amounts[axis] = reach;
    with(self, pair[1], STK_ATTR_EDGE_PADDING_LOW, amounts, shape.rank);
    amounts[axis] = -reach;
    with(self, pair[1], STK_ATTR_EDGE_PADDING_HIGH, amounts, shape.rank);
    amounts[axis] = 0;
    with(self, pair[1], STK_ATTR_INTERIOR_PADDING, amounts, shape.rank);
    pair[0] = add(self, op, pair, 2, shape);
  }
  *out = pair[0];
  return STK_OK;
}

/* The positions that sort the operand, stably. Numbers: the axis, and whether to descend. */
static stk_status build_argsort(builder *self, stk_value **out) {
  int64_t axis = 0;
  STK_TRY(axis_of(self, 0, &axis));
  self->operands[1] = iota(self, axis);
  stk_shape shapes[] = {self->operands[0]->shape, self->operands[1]->shape};
  stk_node *node = stk_region_add_node(self->graph, self->graph->main, STK_OP_SORT, self->operands,
                                       2, shapes, 2);
  stk_node_set_int(self->graph, node, STK_ATTR_DIMENSION, axis);
  stk_node_set_int(self->graph, node, STK_ATTR_IS_STABLE, 1);
  int64_t direction = self->term->numbers.items[1] ? STK_GT : STK_LT;
  with(self, add_body(self, node, 2, STK_OP_COMPARE, STK_BOOL), STK_ATTR_COMPARISON_DIRECTION,
       &direction, 1);
  *out = &node->results[1];
  return STK_OK;
}

/* Adds an axis of size 1. Numbers: its place. */
static stk_status build_expand(builder *self, stk_value **out) {
  stk_shape from = self->operands[0]->shape;
  int axis = 0;
  STK_TRY(stk_resolve_axis(self->term->numbers.items[0], from.rank, &axis));
  if (from.rank > STK_ELEMENT_RANK)
    return STK_INVALID("%s has too many axes", describe(self->operands[0]).text);
  stk_sizes dims = {0};
  stk_sizes_add(&dims, from.dims, axis + 1);
  stk_sizes_add(&dims, &(int64_t){1}, 1);
  stk_sizes_add(&dims, from.dims + axis + 1, from.rank - axis - 1);
  *out = reshaped(self, self->operands[0], &dims);
  return STK_OK;
}

/* The new shape is encoded in the shape of the second operand, an empty tensor: each of its
 * dimensions but the last is a new dimension plus 1. So compiled programs can be cached by their
 * operands' shapes alone. */
static stk_status build_reshape(builder *self, stk_value **out) {
  stk_shape from = self->operands[0]->shape, carrier = self->operands[1]->shape;
  stk_sizes dims = {1, {from.dims[0]}};
  for (int axis = 1; axis < carrier.rank - 1; axis++)
    dims.items[dims.count++] = carrier.dims[axis] - 1;
  STK_TRY(stk_resolve_reshape((stk_shape){from.dtype, from.rank - 1, from.dims + 1}, dims.items + 1,
                              dims.count - 1));
  *out = reshaped(self, self->operands[0], &dims);
  return STK_OK;
}

/* Numbers: the axis. */
static stk_status build_concat(builder *self, stk_value **out) {
  stk_value *first = self->operands[0];
  int count = self->term->kind.operands;
  int64_t axis = 0, length = 0;
  STK_TRY(axis_of(self, 0, &axis));
  stk_sizes dims = {1, {self->count}};
  stk_sizes_add(&dims, first->shape.dims + 1, first->shape.rank - 1);
  for (int i = 0; i < count; i++) {
    stk_shape shape = self->operands[i]->shape;
    bool fits = shape.rank == dims.count;
    for (int a = 1; fits && a < shape.rank; a++) fits = a == axis || shape.dims[a] == dims.items[a];
    if (!fits) return mismatch(self, first, self->operands[i]);
    length += dims.items[axis] = shape.dims[axis];
    self->operands[i] = stretched(self, self->operands[i], &dims);
  }
  dims.items[axis] = length;
  *out = add(self, STK_OP_CONCATENATE, self->operands, count,
             stk_sizes_shape(self->term->dtype, &dims));
  with(self, *out, STK_ATTR_DIMENSION, &axis, 1);
  return STK_OK;
}

static stk_status build_matmul(builder *self, stk_value **out) {
  stk_shape a = self->operands[0]->shape, b = self->operands[1]->shape;
  if (a.rank < 3 || b.rank < 3 || a.dims[a.rank - 1] != b.dims[b.rank - 2])
    return mismatch(self, self->operands[0], self->operands[1]);
  stk_sizes dims;
  STK_TRY(common_dims(self, 2, &dims));
  int64_t axes[STK_MOST_SIZES];
  int batch = dims.count;
  for (int axis = 0; axis < batch + 2; axis++) axes[axis] = axis;
  for (int i = 0; i < 2; i++) {
    stk_shape shape = self->operands[i]->shape;
    dims.count = batch;
    stk_sizes_add(&dims, shape.dims + shape.rank - 2, 2);
    self->operands[i] = stretched(self, self->operands[i], &dims);
  }
  dims.items[batch] = a.dims[a.rank - 2];
  *out =
      add(self, STK_OP_DOT_GENERAL, self->operands, 2, stk_sizes_shape(self->term->dtype, &dims));
  with(self, *out, STK_ATTR_LHS_BATCHING_DIMENSIONS, axes, batch);
  with(self, *out, STK_ATTR_RHS_BATCHING_DIMENSIONS, axes, batch);
  with(self, *out, STK_ATTR_LHS_CONTRACTING_DIMENSIONS, axes + batch + 1, 1);
  with(self, *out, STK_ATTR_RHS_CONTRACTING_DIMENSIONS, axes + batch, 1);
  return STK_OK;
}

/* Along the last axis. Numbers: the fft_type, and the length of the signal. */
static stk_status build_fft(builder *self, stk_value **out) {
  stk_shape from = self->operands[0]->shape;
  const int64_t *numbers = self->term->numbers.items;
  if (from.rank < 2) return STK_INVALID("a Fourier transform needs an axis");
  int64_t length = numbers[0] >= STK_RFFT ? numbers[1] : from.dims[from.rank - 1];
  stk_sizes dims = {0};
  stk_sizes_add(&dims, from.dims, from.rank);
  dims.items[dims.count - 1] = numbers[0] == STK_RFFT ? length / 2 + 1 : length;
  *out = add(self, STK_OP_FFT, self->operands, 1, stk_sizes_shape(self->term->dtype, &dims));
  with(self, *out, STK_ATTR_FFT_TYPE, numbers, 1);
  with(self, *out, STK_ATTR_FFT_LENGTH, &length, 1);
  return STK_OK;
}

static const term_kind kinds[] = {
    {"fft", 1, 2, build_fft},
    {"argsort", 1, 2, build_argsort},
    {"expand", 1, 1, build_expand},
    {"matmul", 2, 0, build_matmul},
    {"positions", 1, 1, build_positions},
    {"reduce", 1, 3, build_reduce},
    {"scalar", 0, 0, build_scalar},
    {"concat", STK_ANY_COUNT, 1, build_concat},
    {"reshape", 2, 0, build_reshape},
    {"scan", 1, 2, build_scan},
};

static void find_kind(stk_bytes name, term *out) {
  for (size_t i = 0; i < STK_COUNT_OF(kinds); i++)
    if (stk_bytes_are(name, kinds[i].name)) out->kind = kinds[i];
  for (int op = 0; op < STK_OP_COUNT; op++) {
    bool pointwise = stk_ops[op].traits & STK_ELEMENTWISE || op == STK_OP_BITCAST_CONVERT;
    if (!pointwise || !stk_bytes_are(name, stk_ops[op].name)) continue;
    out->kind = (term_kind){stk_ops[op].name, stk_ops[op].arity, 0, build_elementwise};
    out->op = (stk_opcode)op;
  }
}

static bool are_below(const int64_t *values, int64_t count, int64_t bound) {
  for (int64_t i = 0; i < count; i++)
    if (values[i] < 0 || values[i] >= bound) return false;
  return true;
}

static bool read_term(const stk_map_node *node, int index, term *out) {
  const stk_settings *settings = node->settings;
  int64_t operands = 0, numbers = 0, values = 0;
  out->operands =
      stk_setting_values(stk_settings_find_nth(settings, "operands", index), STK_I64, &operands);
  out->numbers.items =
      stk_setting_values(stk_settings_find_nth(settings, "numbers", index), STK_I64, &numbers);
  out->numbers.count = (int)numbers;
  out->value =
      stk_setting_values(stk_settings_find_nth(settings, "value", index), out->dtype, &values);
  if (values != 1) out->value = NULL;
  if (out->kind.operands == STK_ANY_COUNT && operands) out->kind.operands = (int)operands;
  return out->kind.build && operands == out->kind.operands && numbers >= out->kind.least_numbers &&
         are_below(out->operands, operands, node->operand_count + index);
}

stk_status stk_formula_read(const stk_map_node *node, stk_formula *out) {
  const stk_settings *settings = node->settings;
  *out = (stk_formula){
      .param_count = node->operand_count, .result_count = node->result_count, .pointwise = true};
  int64_t count = 0, dtype_count = 0, result_count = 0;
  const stk_bytes *names =
      stk_setting_values(stk_settings_find(settings, "names"), STK_STRING, &count);
  const int64_t *dtypes =
      stk_setting_values(stk_settings_find(settings, "dtypes"), STK_I64, &dtype_count);
  out->results = stk_setting_values(stk_settings_find(settings, "results"), STK_I64, &result_count);
  if (dtype_count != count || !are_below(dtypes, count, STK_STRING) ||
      result_count != node->result_count ||
      !are_below(out->results, result_count, node->operand_count + count))
    return STK_INVALID("the formula is malformed");
  out->term_count = (int)count;
  out->terms = stk_arena_alloc(&out->arena, (size_t)count, sizeof *out->terms);
  if (!out->terms) return stk_out_of_memory();
  for (int i = 0; i < count; i++) {
    term *at = &out->terms[i];
    at->dtype = (stk_dtype)dtypes[i];
    find_kind(names[i], at);
    if (!read_term(node, i, at)) return STK_INVALID("term %d of the formula is malformed", i);
    out->pointwise &= at->kind.build == build_elementwise || at->kind.build == build_scalar;
    bool adds = at->kind.build == build_matmul ||
                (at->kind.build == build_reduce && at->numbers.items[0] < 2);
    out->singly |= adds && stk_dtype_kind_of(at->dtype) >= STK_KIND_FLOAT;
    out->pointwise &= !out->singly;
  }
  return STK_OK;
}

static stk_status build(void *context) {
  builder *self = context;
  const stk_formula *formula = self->formula;
  stk_graph *graph = self->graph;
  stk_value **values =
      STK_NEW(&graph->arena, stk_value *, formula->param_count + formula->term_count);
  for (int i = 0; i < formula->param_count; i++)
    values[i] = stk_region_add_param(graph, graph->main, self->params[i]);
  for (int i = 0; i < formula->term_count; i++) {
    const term *at = self->term = &formula->terms[i];
    self->operands = STK_NEW(&graph->arena, stk_value *, at->kind.operands + 1);
    for (int j = 0; j < at->kind.operands; j++) self->operands[j] = values[at->operands[j]];
    STK_TRY(at->kind.build(self, &values[formula->param_count + i]));
  }
  for (int i = 0; i < formula->result_count; i++) {
    stk_value *result = values[formula->results[i]];
    stk_sizes dims = {1, {self->count}};
    stk_sizes_add(&dims, result->shape.dims + 1, result->shape.rank - 1);
    stk_region_add_result(graph, graph->main, stretched(self, result, &dims));
  }
  return stk_verify(graph);
}

stk_status stk_formula_graph(const stk_formula *formula, const stk_shape *params, int64_t count,
                             stk_graph **out) {
  builder self = {.formula = formula, .params = params, .count = count};
  STK_TRY(stk_graph_create(&self.graph));
  stk_status status = stk_arena_try(&self.graph->arena, build, &self);
  if (status) stk_graph_destroy(self.graph);
  *out = status ? NULL : self.graph;
  return status;
}
