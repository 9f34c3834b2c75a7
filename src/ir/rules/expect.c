/* Checks that many rules share. */
#include <inttypes.h>

#include "ir/rules/rules.h"

stk_status stk_expect_kind(stk_shape shape, unsigned kinds) {
  STK_REQUIRE(kinds >> stk_dtype_kind_of(shape.dtype) & 1, "the type %s is not allowed here",
              stk_dtype_name(shape.dtype));
  return STK_OK;
}

static stk_status expect_shape(const char *role, int i, stk_shape shape, stk_shape expected) {
  STK_REQUIRE(stk_shape_equal(shape, expected), "%s %d is %s, but must be %s", role, i,
              stk_shape_format(shape).text, stk_shape_format(expected).text);
  return STK_OK;
}

stk_status stk_expect_operand(const stk_node *node, int i, stk_shape expected) {
  return expect_shape("operand", i, stk_rule_in(node, i), expected);
}

stk_status stk_expect_result(const stk_node *node, int i, stk_shape expected) {
  return expect_shape("result", i, stk_rule_out(node, i), expected);
}

static stk_status expect_range(stk_attr_key key, int64_t value, int64_t low, int64_t high) {
  STK_REQUIRE(low <= value && value <= high, "%s has %" PRId64 ", outside %" PRId64 " to %" PRId64,
              stk_attr_names[key], value, low, high);
  return STK_OK;
}

stk_status stk_expect_list(const stk_node *node, stk_attr_key key, int count, int64_t low,
                           int64_t high) {
  stk_ints list = stk_node_ints(node, key);
  STK_REQUIRE(list.count == count, "%s has %d items, but must have %d", stk_attr_names[key],
              list.count, count);
  for (int i = 0; i < count; i++) STK_TRY(expect_range(key, list.items[i], low, high));
  return STK_OK;
}

stk_status stk_expect_number(const stk_node *node, stk_attr_key key, int64_t low, int64_t high) {
  STK_REQUIRE(stk_node_ints(node, key).count <= 1, "%s must be one number", stk_attr_names[key]);
  return expect_range(key, stk_node_int(node, key), low, high);
}

stk_status stk_expect_axes(const stk_node *node, stk_attr_key key, int rank, stk_axis_set *set) {
  stk_ints axes = stk_node_ints(node, key);
  for (int i = 0; i < axes.count; i++) {
    STK_TRY(expect_range(key, axes.items[i], 0, rank - 1));
    int axis = (int)axes.items[i];
    STK_REQUIRE(!stk_has_axis(*set, axis), "%s repeats axis %d", stk_attr_names[key], axis);
    *set |= UINT64_C(1) << axis;
  }
  return STK_OK;
}

stk_status stk_expect_same_dims(const stk_node *node, int count) {
  for (int i = 1; i < count; i++)
    STK_TRY(
        stk_expect_operand(node, i, stk_retyped(stk_rule_in(node, 0), stk_rule_in(node, i).dtype)));
  return STK_OK;
}

static stk_status expect_signature(const stk_region *region, int params, int results) {
  STK_REQUIRE(region->params.count == params && region->results.count == results,
              "its region must have %d parameters and %d results", params, results);
  return STK_OK;
}

static stk_status expect_scalar_param(const stk_region *region, int i, stk_dtype dtype) {
  return expect_shape("region parameter", i, region->params.items[i]->shape, stk_scalar_of(dtype));
}

static stk_status expect_scalar_result(const stk_region *region, int i, stk_dtype dtype) {
  return expect_shape("region result", i, region->results.items[i]->shape, stk_scalar_of(dtype));
}

stk_status stk_expect_fold(const stk_node *node, int region, int count) {
  const stk_region *body = node->regions.items[region];
  STK_TRY(expect_signature(body, 2 * count, count));
  for (int i = 0; i < count; i++) {
    stk_dtype dtype = stk_rule_in(node, i).dtype;
    STK_TRY(expect_scalar_param(body, i, dtype));
    STK_TRY(expect_scalar_param(body, count + i, dtype));
    STK_TRY(expect_scalar_result(body, i, dtype));
  }
  return STK_OK;
}

stk_status stk_expect_comparator(const stk_node *node, int region, int count) {
  const stk_region *body = node->regions.items[region];
  STK_TRY(expect_signature(body, 2 * count, 1));
  for (int i = 0; i < 2 * count; i++)
    STK_TRY(expect_scalar_param(body, i, stk_rule_in(node, i / 2).dtype));
  return expect_scalar_result(body, 0, STK_BOOL);
}

stk_status stk_expect_mapping(const stk_node *node, int region) {
  const stk_region *body = node->regions.items[region];
  STK_TRY(expect_signature(body, node->operand_count, 1));
  for (int i = 0; i < node->operand_count; i++)
    STK_TRY(expect_scalar_param(body, i, stk_rule_in(node, i).dtype));
  return expect_scalar_result(body, 0, stk_rule_out(node, 0).dtype);
}

stk_status stk_dilated_size(int64_t size, int64_t pitch, int64_t *out) {
  STK_REQUIRE(size <= 1 || pitch <= (INT64_C(1) << 48) / (size - 1), "a dilated axis is too long");
  *out = size ? (size - 1) * pitch + 1 : 0;
  return STK_OK;
}
