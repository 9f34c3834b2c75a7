/* The rules of the ops that hand whole values on. */
#include "ir/rules/rules.h"
#include "ir/targets.h"

/* The region's parameters are the node's operands from `first` on. */
static stk_status expect_takes(const stk_node *node, int first, const stk_region *region) {
  STK_REQUIRE(region->params.count == node->operand_count - first,
              "a region takes %d values, but is given %d", region->params.count,
              node->operand_count - first);
  for (int i = 0; i < region->params.count; i++)
    STK_TRY(stk_expect_operand(node, first + i, region->params.items[i]->shape));
  return STK_OK;
}

static stk_status expect_runs(const stk_node *node, int first, const stk_region *region) {
  STK_TRY(expect_takes(node, first, region));
  STK_REQUIRE(region->results.count == node->result_count,
              "a region gives %d values for %d results", region->results.count, node->result_count);
  for (int i = 0; i < node->result_count; i++)
    STK_TRY(stk_expect_result(node, i, region->results.items[i]->shape));
  return STK_OK;
}

static stk_status call(const stk_node *node) {
  return expect_runs(node, 0, node->regions.items[0]);
}

static stk_status barrier(const stk_node *node) {
  STK_REQUIRE(node->result_count == node->operand_count, "each operand needs a result");
  for (int i = 0; i < node->result_count; i++)
    STK_TRY(stk_expect_result(node, i, stk_rule_in(node, i)));
  return STK_OK;
}

static stk_status while_loop(const stk_node *node) {
  const stk_region *condition = node->regions.items[0];
  STK_TRY(barrier(node));
  STK_TRY(expect_takes(node, 0, condition));
  STK_REQUIRE(condition->results.count == 1 &&
                  stk_shape_equal(condition->results.items[0]->shape, stk_scalar_of(STK_BOOL)),
              "its condition must give one bool");
  return expect_runs(node, 0, node->regions.items[1]);
}

static stk_status branches(const stk_node *node) {
  STK_REQUIRE(node->operand_count > 0 && node->regions.count > 0, "it needs an index and a branch");
  STK_TRY(stk_expect_operand(node, 0, stk_scalar_of(STK_I32)));
  for (int i = 0; i < node->regions.count; i++)
    STK_TRY(expect_runs(node, 1, node->regions.items[i]));
  return STK_OK;
}

static stk_status map(const stk_node *node) {
  STK_REQUIRE(node->operand_count > 0, "it needs an operand");
  STK_TRY(stk_expect_same_dims(node, node->operand_count));
  STK_TRY(
      stk_expect_result(node, 0, stk_retyped(stk_rule_in(node, 0), stk_rule_out(node, 0).dtype)));
  return stk_expect_mapping(node, 0);
}

static stk_status after_all(const stk_node *node) {
  for (int i = 0; i < node->operand_count; i++)
    STK_TRY(stk_expect_operand(node, i, stk_scalar_of(STK_TOKEN)));
  return stk_expect_result(node, 0, stk_scalar_of(STK_TOKEN));
}

stk_status stk_check_sink(const stk_node *node) {
  STK_REQUIRE(node->result_count == 0, "it must have no results");
  return STK_OK;
}

/* A callback is held to its types when it returns. */
stk_status stk_check_callback(const stk_node *node) {
  STK_REQUIRE(stk_node_bytes(node, STK_ATTR_BACKEND_CONFIG).size, "it names no function");
  return STK_OK;
}

const stk_type_rule stk_rule_map = {map, 1, .regions = 1};
const stk_type_rule stk_rule_after_all = {after_all, 1, .passes_tokens = true};
const stk_type_rule stk_rule_call = {call, STK_VARIADIC, .regions = 1, .passes_tokens = true};
const stk_type_rule stk_rule_barrier = {barrier, STK_VARIADIC, .passes_tokens = true};
const stk_type_rule stk_rule_while_loop = {while_loop, STK_VARIADIC, .regions = 2,
                                           .passes_tokens = true};
const stk_type_rule stk_rule_branches = {branches, STK_VARIADIC, .regions = STK_VARIADIC,
                                         .passes_tokens = true};
const stk_type_rule stk_rule_custom_call = {stk_check_target, STK_VARIADIC, STK_VARIADIC,
                                            .passes_tokens = true};
