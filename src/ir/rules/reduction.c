/* The rules of the ops that combine many elements: contractions, reductions, windows and sort.
 * A dot or a convolution may mix element types. */
#include "ir/rules/rules.h"

typedef struct {
  int64_t items[2 * STK_MAX_RANK];
  int count;
} dim_list;

static void append_other_dims(dim_list *dims, stk_shape shape, stk_axis_set left_out) {
  for (int i = 0; i < shape.rank; i++)
    if (!stk_has_axis(left_out, i)) dims->items[dims->count++] = shape.dims[i];
}

static stk_status expect_paired(const stk_node *node, stk_attr_key lhs_key, stk_attr_key rhs_key,
                                stk_axis_set used[2]) {
  stk_shape lhs = stk_rule_in(node, 0);
  stk_shape rhs = stk_rule_in(node, 1);
  STK_TRY(stk_expect_axes(node, lhs_key, lhs.rank, &used[0]));
  STK_TRY(stk_expect_axes(node, rhs_key, rhs.rank, &used[1]));
  stk_ints lhs_axes = stk_node_ints(node, lhs_key);
  stk_ints rhs_axes = stk_node_ints(node, rhs_key);
  bool paired = lhs_axes.count == rhs_axes.count;
  for (int i = 0; paired && i < lhs_axes.count; i++)
    paired = lhs.dims[lhs_axes.items[i]] == rhs.dims[rhs_axes.items[i]];
  STK_REQUIRE(paired, "%s of %s do not match those of %s", stk_attr_names[lhs_key],
              stk_shape_format(lhs).text, stk_shape_format(rhs).text);
  return STK_OK;
}

static stk_status dot_general(const stk_node *node) {
  stk_axis_set used[2] = {0};
  STK_TRY(expect_paired(node, STK_ATTR_LHS_BATCHING_DIMENSIONS, STK_ATTR_RHS_BATCHING_DIMENSIONS,
                        used));
  STK_TRY(expect_paired(node, STK_ATTR_LHS_CONTRACTING_DIMENSIONS,
                        STK_ATTR_RHS_CONTRACTING_DIMENSIONS, used));
  stk_ints batch = stk_node_ints(node, STK_ATTR_LHS_BATCHING_DIMENSIONS);
  dim_list dims = {.count = batch.count};
  for (int i = 0; i < batch.count; i++) dims.items[i] = stk_rule_in(node, 0).dims[batch.items[i]];
  for (int side = 0; side < 2; side++)
    append_other_dims(&dims, stk_rule_in(node, side), used[side]);
  return stk_expect_result(node, 0,
                           (stk_shape){stk_rule_out(node, 0).dtype, dims.count, dims.items});
}

/* Replaces each of `dims` with the number of places that the window takes along it. Without
 * `dilations`, the keys for the input's and the window's, nothing is dilated. */
static stk_status count_windows(const stk_node *node, const stk_attr_key *dilations,
                                const int64_t *window, int64_t *dims, int count) {
  STK_TRY(stk_expect_list(node, STK_ATTR_WINDOW_STRIDES, count, 1, STK_MAX_STEP));
  STK_TRY(stk_expect_list(node, STK_ATTR_PADDING, 2 * count, -STK_MAX_STEP, STK_MAX_STEP));
  for (int i = 0; dilations && i < 2; i++)
    STK_TRY(stk_expect_list(node, dilations[i], count, 1, STK_MAX_STEP));
  const int64_t *padding = stk_node_ints(node, STK_ATTR_PADDING).items;
  for (int i = 0; i < count; i++, padding += 2) {
    int64_t spans[2] = {dims[i], window[i]};
    STK_REQUIRE(window[i] > 0, "the window is empty");
    for (int j = 0; dilations && j < 2; j++)
      STK_TRY(stk_dilated_size(spans[j], stk_node_ints(node, dilations[j]).items[i], &spans[j]));
    int64_t room = padding[0] + spans[0] + padding[1] - spans[1];
    dims[i] = room < 0 ? 0 : room / stk_node_ints(node, STK_ATTR_WINDOW_STRIDES).items[i] + 1;
  }
  return STK_OK;
}

/* The dimensions of a convolution's tensor, in the order of the three attributes. */
static stk_status arrange(const stk_node *node, stk_shape shape, const stk_attr_key keys[3],
                          dim_list *dims) {
  int rank = stk_rule_in(node, 0).rank;
  STK_REQUIRE(rank >= 2 && shape.rank == rank, "its tensors must have one rank, of at least 2");
  stk_axis_set seen = 0;
  for (int k = 0; k < 3; k++) {
    STK_TRY(stk_expect_list(node, keys[k], k < 2 ? 1 : rank - 2, 0, rank - 1));
    STK_TRY(stk_expect_axes(node, keys[k], rank, &seen));
    stk_ints axes = stk_node_ints(node, keys[k]);
    for (int i = 0; i < axes.count; i++) dims->items[dims->count++] = shape.dims[axes.items[i]];
  }
  return STK_OK;
}

static stk_status convolution(const stk_node *node) {
  static const stk_attr_key axes[3][3] = {
      {STK_ATTR_INPUT_BATCH_DIMENSION, STK_ATTR_INPUT_FEATURE_DIMENSION,
       STK_ATTR_INPUT_SPATIAL_DIMENSIONS},
      {STK_ATTR_KERNEL_INPUT_FEATURE_DIMENSION, STK_ATTR_KERNEL_OUTPUT_FEATURE_DIMENSION,
       STK_ATTR_KERNEL_SPATIAL_DIMENSIONS},
      {STK_ATTR_OUTPUT_BATCH_DIMENSION, STK_ATTR_OUTPUT_FEATURE_DIMENSION,
       STK_ATTR_OUTPUT_SPATIAL_DIMENSIONS}};
  static const stk_attr_key dilations[] = {STK_ATTR_LHS_DILATION, STK_ATTR_RHS_DILATION};
  dim_list input = {0}, kernel = {0}, output = {0};
  STK_TRY(arrange(node, stk_rule_in(node, 0), axes[0], &input));
  STK_TRY(arrange(node, stk_rule_in(node, 1), axes[1], &kernel));
  STK_TRY(arrange(node, stk_rule_out(node, 0), axes[2], &output));
  STK_TRY(stk_expect_list(node, STK_ATTR_WINDOW_REVERSAL, input.count - 2, 0, 1));
  STK_TRY(stk_expect_number(node, STK_ATTR_FEATURE_GROUP_COUNT, 1, STK_MAX_STEP));
  STK_TRY(stk_expect_number(node, STK_ATTR_BATCH_GROUP_COUNT, 1, STK_MAX_STEP));
  int64_t feature_groups = stk_node_int(node, STK_ATTR_FEATURE_GROUP_COUNT);
  int64_t batch_groups = stk_node_int(node, STK_ATTR_BATCH_GROUP_COUNT);
  STK_REQUIRE(feature_groups == 1 || batch_groups == 1, "it groups both features and batch");
  STK_REQUIRE(input.items[0] % batch_groups == 0 && input.items[1] % feature_groups == 0 &&
                  input.items[1] / feature_groups == kernel.items[0] &&
                  kernel.items[1] % (feature_groups * batch_groups) == 0,
              "the features and groups of %s do not match the kernel %s",
              stk_shape_format(stk_rule_in(node, 0)).text,
              stk_shape_format(stk_rule_in(node, 1)).text);
  dim_list expected = input;
  expected.items[0] /= batch_groups;
  expected.items[1] = kernel.items[1];
  STK_TRY(count_windows(node, dilations, kernel.items + 2, expected.items + 2, input.count - 2));
  STK_REQUIRE(memcmp(expected.items, output.items, sizeof output.items) == 0,
              "the windows do not give %s", stk_shape_format(stk_rule_out(node, 0)).text);
  return STK_OK;
}

/* The operands are the inputs and then an initial value for each. */
static stk_status expect_reduction(const stk_node *node) {
  int count = node->result_count;
  STK_REQUIRE(count > 0 && node->operand_count == 2 * count,
              "each result needs an input and an initial value");
  STK_TRY(stk_expect_same_dims(node, count));
  for (int i = 0; i < count; i++)
    STK_TRY(stk_expect_operand(node, count + i, stk_scalar_of(stk_rule_in(node, i).dtype)));
  return stk_expect_fold(node, 0, count);
}

static stk_status expect_results(const stk_node *node, const dim_list *dims) {
  for (int i = 0; i < node->result_count; i++)
    STK_TRY(stk_expect_result(node, i,
                              (stk_shape){stk_rule_in(node, i).dtype, dims->count, dims->items}));
  return STK_OK;
}

static stk_status reduce(const stk_node *node) {
  STK_TRY(expect_reduction(node));
  stk_axis_set reduced = 0;
  STK_TRY(stk_expect_axes(node, STK_ATTR_DIMENSIONS, stk_rule_in(node, 0).rank, &reduced));
  dim_list dims = {0};
  append_other_dims(&dims, stk_rule_in(node, 0), reduced);
  return expect_results(node, &dims);
}

static stk_status pooled_dims(const stk_node *node, const stk_attr_key *dilations, dim_list *dims) {
  append_other_dims(dims, stk_rule_in(node, 0), 0);
  STK_TRY(stk_expect_list(node, STK_ATTR_WINDOW_DIMENSIONS, dims->count, 1, STK_MAX_STEP));
  const int64_t *window = stk_node_ints(node, STK_ATTR_WINDOW_DIMENSIONS).items;
  return count_windows(node, dilations, window, dims->items, dims->count);
}

static stk_status reduce_window(const stk_node *node) {
  static const stk_attr_key dilations[] = {STK_ATTR_BASE_DILATIONS, STK_ATTR_WINDOW_DILATIONS};
  dim_list dims = {0};
  STK_TRY(expect_reduction(node));
  STK_TRY(pooled_dims(node, dilations, &dims));
  return expect_results(node, &dims);
}

static stk_status select_and_scatter(const stk_node *node) {
  stk_shape input = stk_rule_in(node, 0);
  dim_list dims = {0};
  STK_TRY(pooled_dims(node, NULL, &dims));
  STK_TRY(stk_expect_operand(node, 1, (stk_shape){input.dtype, dims.count, dims.items}));
  STK_TRY(stk_expect_operand(node, 2, stk_scalar_of(input.dtype)));
  STK_TRY(stk_expect_comparator(node, 0, 1));
  STK_TRY(stk_expect_fold(node, 1, 1));
  return stk_expect_result(node, 0, input);
}

static stk_status sort(const stk_node *node) {
  int count = node->operand_count;
  STK_REQUIRE(count > 0 && node->result_count == count, "each operand needs a result");
  STK_TRY(stk_expect_same_dims(node, count));
  STK_TRY(stk_expect_number(node, STK_ATTR_DIMENSION, 0, stk_rule_in(node, 0).rank - 1));
  for (int i = 0; i < count; i++) STK_TRY(stk_expect_result(node, i, stk_rule_in(node, i)));
  return stk_expect_comparator(node, 0, count);
}

static stk_status top_k(const stk_node *node) {
  stk_shape input = stk_rule_in(node, 0), values = stk_rule_out(node, 0);
  int last = input.rank - 1;
  STK_TRY(stk_expect_kind(input, STK_BOOLS | STK_INTEGERS | STK_FLOATS));
  STK_REQUIRE(last >= 0 && values.rank == input.rank && values.dims[last] <= input.dims[last] &&
                  input.dims[last] <= INT32_MAX,
              "cannot pick %s from %s", stk_shape_format(values).text,
              stk_shape_format(input).text);
  dim_list dims = {0};
  append_other_dims(&dims, input, 0);
  dims.items[last] = values.dims[last];
  STK_TRY(stk_expect_result(node, 0, (stk_shape){input.dtype, dims.count, dims.items}));
  return stk_expect_result(node, 1, stk_retyped(values, STK_I32));
}

const stk_type_rule stk_rule_top_k = {.check = top_k, .results = 2};
const stk_type_rule stk_rule_dot_general = {.check = dot_general, .results = 1};
const stk_type_rule stk_rule_convolution = {.check = convolution, .results = 1};
const stk_type_rule stk_rule_reduce = {.check = reduce, .results = STK_VARIADIC, .regions = 1};
const stk_type_rule stk_rule_reduce_window = {
    .check = reduce_window, .results = STK_VARIADIC, .regions = 1};
const stk_type_rule stk_rule_select_and_scatter = {
    .check = select_and_scatter, .results = 1, .regions = 2};
const stk_type_rule stk_rule_sort = {.check = sort, .results = STK_VARIADIC, .regions = 1};
