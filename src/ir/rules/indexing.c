/* The rules of gather and scatter. Both relate an operand, a tensor of indices and a tensor of
 * windows: the gather's result, or the scatter's updates. */
#include "ir/rules/rules.h"

typedef struct {
  stk_shape operand, indices, windows;
  stk_attr_key window_axes, collapsed_axes, operand_batch_axes, index_batch_axes, indexed_axes;
  int64_t window_sizes[STK_MAX_RANK]; /* found for each axis of the operand; -1 where it has none */
} indexing;

static stk_status expect_sorted(const stk_node *node, stk_attr_key key) {
  stk_ints axes = stk_node_ints(node, key);
  for (int i = 1; i < axes.count; i++)
    STK_REQUIRE(axes.items[i - 1] < axes.items[i], "%s must be sorted", stk_attr_names[key]);
  return STK_OK;
}

static stk_status expect_indices(const stk_node *node, const indexing *op) {
  STK_TRY(stk_expect_kind(op->indices, STK_INTEGERS));
  STK_TRY(stk_expect_number(node, STK_ATTR_INDEX_VECTOR_DIM, 0, op->indices.rank));
  int64_t vector_axis = stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM);
  int64_t length = vector_axis < op->indices.rank ? op->indices.dims[vector_axis] : 1;
  STK_REQUIRE(stk_node_ints(node, op->indexed_axes).count == length,
              "%s must name an axis for each index", stk_attr_names[op->indexed_axes]);
  stk_axis_set in_operand = 0;
  stk_axis_set in_indices = vector_axis < op->indices.rank ? UINT64_C(1) << vector_axis : 0;
  STK_TRY(stk_expect_axes(node, op->indexed_axes, op->operand.rank, &in_operand));
  STK_TRY(stk_expect_axes(node, op->operand_batch_axes, op->operand.rank, &in_operand));
  STK_TRY(stk_expect_axes(node, op->index_batch_axes, op->indices.rank, &in_indices));
  stk_ints ours = stk_node_ints(node, op->operand_batch_axes);
  stk_ints theirs = stk_node_ints(node, op->index_batch_axes);
  bool paired = ours.count == theirs.count;
  for (int i = 0; paired && i < ours.count; i++)
    paired = op->operand.dims[ours.items[i]] == op->indices.dims[theirs.items[i]];
  STK_REQUIRE(paired, "the batching axes of the operand and the indices differ");
  return STK_OK;
}

/* Each axis of the windows comes from the operand or from the indices, in their order. */
static stk_status expect_windows(const stk_node *node, indexing *op) {
  STK_TRY(expect_indices(node, op));
  stk_axis_set dropped = 0;
  stk_axis_set within = 0;
  STK_TRY(stk_expect_axes(node, op->collapsed_axes, op->operand.rank, &dropped));
  STK_TRY(stk_expect_axes(node, op->operand_batch_axes, op->operand.rank, &dropped));
  STK_TRY(stk_expect_axes(node, op->window_axes, op->windows.rank, &within));
  STK_TRY(expect_sorted(node, op->window_axes));
  stk_ints window_axes = stk_node_ints(node, op->window_axes);
  int64_t vector_axis = stk_node_int(node, STK_ATTR_INDEX_VECTOR_DIM);
  int batch_rank = op->indices.rank - (vector_axis < op->indices.rank);
  bool fits = window_axes.count + __builtin_popcountll(dropped) == op->operand.rank &&
              window_axes.count + batch_rank == op->windows.rank;
  for (int i = 0, next = 0; fits && i < op->operand.rank; i++) {
    op->window_sizes[i] =
        stk_has_axis(dropped, i) ? -1 : op->windows.dims[window_axes.items[next++]];
    fits = op->window_sizes[i] <= op->operand.dims[i];
  }
  for (int i = 0, next = 0; fits && i < op->windows.rank; i++) {
    if (stk_has_axis(within, i)) continue;
    if (next == vector_axis) next++;
    fits = op->windows.dims[i] == op->indices.dims[next++];
  }
  STK_REQUIRE(fits && op->windows.dtype == op->operand.dtype, "%s is not windows of %s at %s",
              stk_shape_format(op->windows).text, stk_shape_format(op->operand).text,
              stk_shape_format(op->indices).text);
  return STK_OK;
}

static stk_status gather(const stk_node *node) {
  indexing op = {.operand = stk_rule_in(node, 0),
                 .indices = stk_rule_in(node, 1),
                 .windows = stk_rule_out(node, 0),
                 .window_axes = STK_ATTR_OFFSET_DIMS,
                 .collapsed_axes = STK_ATTR_COLLAPSED_SLICE_DIMS,
                 .operand_batch_axes = STK_ATTR_OPERAND_BATCHING_DIMS,
                 .index_batch_axes = STK_ATTR_START_INDICES_BATCHING_DIMS,
                 .indexed_axes = STK_ATTR_START_INDEX_MAP};
  STK_TRY(expect_windows(node, &op));
  STK_TRY(stk_expect_list(node, STK_ATTR_SLICE_SIZES, op.operand.rank, 0, INT64_MAX));
  bool empty = stk_shape_elements(op.windows) == 0;
  for (int i = 0; i < op.operand.rank; i++) {
    int64_t size = stk_node_ints(node, STK_ATTR_SLICE_SIZES).items[i];
    bool agrees =
        op.window_sizes[i] < 0 ? size == 1 || (size == 0 && empty) : size == op.window_sizes[i];
    STK_REQUIRE(agrees && (size <= op.operand.dims[i] || empty), "slice_sizes is wrong for axis %d",
                i);
  }
  return STK_OK;
}

/* The operands are the inputs, the indices and the updates. */
static stk_status scatter(const stk_node *node) {
  int count = node->result_count;
  STK_REQUIRE(count > 0 && node->operand_count == 2 * count + 1,
              "each result needs an input and an update, around the indices");
  indexing op = {.operand = stk_rule_in(node, 0),
                 .indices = stk_rule_in(node, count),
                 .windows = stk_rule_in(node, count + 1),
                 .window_axes = STK_ATTR_UPDATE_WINDOW_DIMS,
                 .collapsed_axes = STK_ATTR_INSERTED_WINDOW_DIMS,
                 .operand_batch_axes = STK_ATTR_INPUT_BATCHING_DIMS,
                 .index_batch_axes = STK_ATTR_SCATTER_INDICES_BATCHING_DIMS,
                 .indexed_axes = STK_ATTR_SCATTER_DIMS_TO_OPERAND_DIMS};
  STK_TRY(expect_windows(node, &op));
  STK_TRY(stk_expect_same_dims(node, count));
  for (int i = 0; i < count; i++) {
    stk_shape input = stk_rule_in(node, i);
    STK_TRY(stk_expect_operand(node, count + 1 + i, stk_retyped(op.windows, input.dtype)));
    STK_TRY(stk_expect_result(node, i, input));
  }
  return stk_expect_fold(node, 0, count);
}

const stk_type_rule stk_rule_gather = {.check = gather, .results = 1};
const stk_type_rule stk_rule_scatter = {.check = scatter, .results = STK_VARIADIC, .regions = 1};
