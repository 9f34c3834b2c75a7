/* The rules of the ops that make or move elements without computing on them. */
#include "ir/rules/rules.h"

/* The result has the first operand's type and rank, and these dimensions. */
static stk_status expect_resized(const stk_node *node, const int64_t *dims) {
  stk_shape operand = stk_rule_in(node, 0);
  return stk_expect_result(node, 0, (stk_shape){operand.dtype, operand.rank, dims});
}

static stk_status expect_same_dtype(const stk_node *node) {
  return stk_expect_result(node, 0, stk_retyped(stk_rule_out(node, 0), stk_rule_in(node, 0).dtype));
}

static stk_status constant(const stk_node *node) {
  stk_shape shape = stk_rule_out(node, 0);
  stk_bytes value = stk_node_bytes(node, STK_ATTR_VALUE);
  STK_REQUIRE(
      value.size == stk_dtype_size(shape.dtype) || value.size == (size_t)stk_shape_bytes(shape),
      "%zu bytes are not a value of %s", value.size, stk_shape_format(shape).text);
  for (size_t i = 0; shape.dtype == STK_BOOL && i < value.size; i++)
    STK_REQUIRE(value.data[i] <= 1, "a bool must be 0 or 1");
  return STK_OK;
}

static stk_status iota(const stk_node *node) {
  return stk_expect_number(node, STK_ATTR_IOTA_DIMENSION, 0, stk_rule_out(node, 0).rank - 1);
}

static stk_status rng(const stk_node *node) {
  stk_shape result = stk_rule_out(node, 0);
  STK_TRY(stk_expect_number(node, STK_ATTR_RNG_DISTRIBUTION, STK_UNIFORM, STK_NORMAL));
  bool normal = stk_node_int(node, STK_ATTR_RNG_DISTRIBUTION) == STK_NORMAL;
  STK_TRY(stk_expect_kind(result, normal ? STK_FLOATS : STK_BOOLS | STK_INTEGERS | STK_FLOATS));
  STK_TRY(stk_expect_operand(node, 0, stk_scalar_of(result.dtype)));
  return stk_expect_operand(node, 1, stk_scalar_of(result.dtype));
}

static stk_status rng_bit_generator(const stk_node *node) {
  stk_shape state = stk_rule_in(node, 0);
  int64_t bytes = stk_shape_bytes(state);
  STK_TRY(stk_expect_kind(state, STK_INTEGERS));
  STK_REQUIRE(bytes == 16 || bytes == 24, "the state must have 128 or 192 bits");
  STK_TRY(stk_expect_number(node, STK_ATTR_RNG_ALGORITHM, 0, 2));
  STK_TRY(stk_expect_kind(stk_rule_out(node, 1), STK_INTEGERS | STK_FLOATS));
  return stk_expect_result(node, 0, state);
}

/* The side with the narrower type has one more axis, which holds the pieces of an element. */
static stk_status bitcast_convert(const stk_node *node) {
  stk_shape from = stk_rule_in(node, 0);
  stk_shape to = stk_rule_out(node, 0);
  bool splits = stk_dtype_bits(from.dtype) > stk_dtype_bits(to.dtype);
  stk_shape wide = splits ? from : to;
  stk_shape narrow = splits ? to : from;
  int pieces = stk_dtype_bits(wide.dtype) / stk_dtype_bits(narrow.dtype);
  STK_REQUIRE(pieces * stk_dtype_bits(narrow.dtype) == stk_dtype_bits(wide.dtype),
              "the widths do not divide");
  bool fits = pieces == 1 || (narrow.rank > 0 && narrow.dims[narrow.rank - 1] == pieces);
  if (pieces > 1) narrow.rank--;
  STK_REQUIRE(fits && stk_shape_same_dims(wide, narrow), "cannot cast %s to %s",
              stk_shape_format(from).text, stk_shape_format(to).text);
  return STK_OK;
}

static stk_status broadcast_in_dim(const stk_node *node) {
  stk_shape from = stk_rule_in(node, 0);
  stk_shape to = stk_rule_out(node, 0);
  stk_axis_set seen = 0;
  STK_TRY(stk_expect_list(node, STK_ATTR_BROADCAST_DIMENSIONS, from.rank, 0, to.rank - 1));
  STK_TRY(stk_expect_axes(node, STK_ATTR_BROADCAST_DIMENSIONS, to.rank, &seen));
  const int64_t *axes = stk_node_ints(node, STK_ATTR_BROADCAST_DIMENSIONS).items;
  for (int i = 0; i < from.rank; i++)
    STK_REQUIRE(from.dims[i] == 1 || from.dims[i] == to.dims[axes[i]], "cannot broadcast %s to %s",
                stk_shape_format(from).text, stk_shape_format(to).text);
  return expect_same_dtype(node);
}

static stk_status reshape(const stk_node *node) {
  stk_shape from = stk_rule_in(node, 0);
  stk_shape to = stk_rule_out(node, 0);
  STK_REQUIRE(stk_shape_elements(from) == stk_shape_elements(to), "cannot reshape %s to %s",
              stk_shape_format(from).text, stk_shape_format(to).text);
  return expect_same_dtype(node);
}

static stk_status transpose(const stk_node *node) {
  stk_shape from = stk_rule_in(node, 0);
  stk_axis_set seen = 0;
  STK_TRY(stk_expect_list(node, STK_ATTR_PERMUTATION, from.rank, 0, from.rank - 1));
  STK_TRY(stk_expect_axes(node, STK_ATTR_PERMUTATION, from.rank, &seen));
  const int64_t *order = stk_node_ints(node, STK_ATTR_PERMUTATION).items;
  int64_t dims[STK_MAX_RANK];
  for (int i = 0; i < from.rank; i++) dims[i] = from.dims[order[i]];
  return expect_resized(node, dims);
}

static stk_status reverse(const stk_node *node) {
  stk_axis_set seen = 0;
  STK_TRY(stk_expect_axes(node, STK_ATTR_DIMENSIONS, stk_rule_in(node, 0).rank, &seen));
  return stk_expect_result(node, 0, stk_rule_in(node, 0));
}

static stk_status slice(const stk_node *node) {
  stk_shape from = stk_rule_in(node, 0);
  STK_TRY(stk_expect_list(node, STK_ATTR_START_INDICES, from.rank, 0, INT64_MAX));
  STK_TRY(stk_expect_list(node, STK_ATTR_LIMIT_INDICES, from.rank, 0, INT64_MAX));
  STK_TRY(stk_expect_list(node, STK_ATTR_STRIDES, from.rank, 1, STK_MAX_STEP));
  int64_t dims[STK_MAX_RANK];
  for (int i = 0; i < from.rank; i++) {
    int64_t start = stk_node_ints(node, STK_ATTR_START_INDICES).items[i];
    int64_t limit = stk_node_ints(node, STK_ATTR_LIMIT_INDICES).items[i];
    int64_t stride = stk_node_ints(node, STK_ATTR_STRIDES).items[i];
    STK_REQUIRE(start <= limit && limit <= from.dims[i], "the slice leaves axis %d", i);
    dims[i] = (limit - start + stride - 1) / stride;
  }
  return expect_resized(node, dims);
}

static stk_status pad(const stk_node *node) {
  stk_shape from = stk_rule_in(node, 0);
  STK_TRY(stk_expect_operand(node, 1, stk_scalar_of(from.dtype)));
  STK_TRY(stk_expect_list(node, STK_ATTR_EDGE_PADDING_LOW, from.rank, -STK_MAX_STEP, STK_MAX_STEP));
  STK_TRY(
      stk_expect_list(node, STK_ATTR_EDGE_PADDING_HIGH, from.rank, -STK_MAX_STEP, STK_MAX_STEP));
  STK_TRY(stk_expect_list(node, STK_ATTR_INTERIOR_PADDING, from.rank, 0, STK_MAX_STEP));
  int64_t dims[STK_MAX_RANK] = {0};
  for (int i = 0; i < from.rank; i++) {
    int64_t pitch = stk_node_ints(node, STK_ATTR_INTERIOR_PADDING).items[i] + 1;
    STK_TRY(stk_dilated_size(from.dims[i], pitch, &dims[i]));
    dims[i] += stk_node_ints(node, STK_ATTR_EDGE_PADDING_LOW).items[i] +
               stk_node_ints(node, STK_ATTR_EDGE_PADDING_HIGH).items[i];
  }
  return expect_resized(node, dims);
}

static stk_status concatenate(const stk_node *node) {
  STK_REQUIRE(node->operand_count > 0, "there is nothing to join");
  stk_shape whole = stk_rule_out(node, 0);
  STK_TRY(stk_expect_number(node, STK_ATTR_DIMENSION, 0, whole.rank - 1));
  int64_t axis = stk_node_int(node, STK_ATTR_DIMENSION);
  int64_t dims[STK_MAX_RANK];
  memcpy(dims, whole.dims, (size_t)whole.rank * sizeof *dims);
  int64_t left = whole.dims[axis];
  for (int i = 0; i < node->operand_count && left >= 0; i++) {
    if (stk_rule_in(node, i).rank == whole.rank) dims[axis] = stk_rule_in(node, i).dims[axis];
    STK_TRY(stk_expect_operand(node, i, (stk_shape){whole.dtype, whole.rank, dims}));
    left -= dims[axis];
  }
  STK_REQUIRE(left == 0, "the operands do not add up to %s", stk_shape_format(whole).text);
  return STK_OK;
}

/* The operands from `first` on place `box` in the first operand. */
static stk_status expect_placed(const stk_node *node, int first, stk_shape box) {
  stk_shape whole = stk_rule_in(node, 0);
  STK_REQUIRE(node->operand_count == first + whole.rank, "each axis needs one start index");
  for (int i = first; i < node->operand_count; i++) {
    STK_TRY(stk_expect_kind(stk_rule_in(node, i), STK_INTEGERS));
    STK_TRY(stk_expect_operand(node, i, stk_scalar_of(stk_rule_in(node, i).dtype)));
  }
  bool fits = box.dtype == whole.dtype && box.rank == whole.rank;
  for (int i = 0; fits && i < box.rank; i++) fits = box.dims[i] <= whole.dims[i];
  STK_REQUIRE(fits, "%s does not fit in %s", stk_shape_format(box).text,
              stk_shape_format(whole).text);
  return STK_OK;
}

static stk_status dynamic_slice(const stk_node *node) {
  STK_REQUIRE(node->operand_count >= 1, "there is nothing to slice");
  STK_TRY(stk_expect_list(node, STK_ATTR_SLICE_SIZES, stk_rule_in(node, 0).rank, 0, INT64_MAX));
  STK_TRY(expect_resized(node, stk_node_ints(node, STK_ATTR_SLICE_SIZES).items));
  return expect_placed(node, 1, stk_rule_out(node, 0));
}

static stk_status dynamic_update_slice(const stk_node *node) {
  STK_REQUIRE(node->operand_count >= 2, "it needs an operand and an update");
  STK_TRY(expect_placed(node, 2, stk_rule_in(node, 1)));
  return stk_expect_result(node, 0, stk_rule_in(node, 0));
}

const stk_type_rule stk_rule_rng = {.check = rng, .results = 1};
const stk_type_rule stk_rule_rng_bit_generator = {.check = rng_bit_generator, .results = 2};
const stk_type_rule stk_rule_constant = {.check = constant, .results = 1};
const stk_type_rule stk_rule_iota = {.check = iota, .results = 1};
const stk_type_rule stk_rule_bitcast_convert = {.check = bitcast_convert, .results = 1};
const stk_type_rule stk_rule_broadcast_in_dim = {.check = broadcast_in_dim, .results = 1};
const stk_type_rule stk_rule_reshape = {.check = reshape, .results = 1};
const stk_type_rule stk_rule_transpose = {.check = transpose, .results = 1};
const stk_type_rule stk_rule_reverse = {.check = reverse, .results = 1};
const stk_type_rule stk_rule_slice = {.check = slice, .results = 1};
const stk_type_rule stk_rule_pad = {.check = pad, .results = 1};
const stk_type_rule stk_rule_concatenate = {.check = concatenate, .results = 1};
const stk_type_rule stk_rule_dynamic_slice = {.check = dynamic_slice, .results = 1};
const stk_type_rule stk_rule_dynamic_update_slice = {.check = dynamic_update_slice, .results = 1};
