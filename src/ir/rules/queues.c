/* The rules of the custom calls that use queues, which runtime/calls/queues.h describes. */
#include "ir/rules/rules.h"
#include "ir/targets.h"

static stk_status expect_queue(const stk_node *node, int operands, int results) {
  STK_REQUIRE(stk_node_int(node, STK_ATTR_HAS_SIDE_EFFECT), "it must have a side effect");
  STK_REQUIRE(node->operand_count == operands && node->result_count == results,
              "it cannot have %d operands and %d results", node->operand_count, node->result_count);
  return stk_expect_operand(node, 0, stk_scalar_of(STK_I32));
}

stk_status stk_check_infeed(const stk_node *node) {
  for (int i = 0; i < node->result_count; i++)
    STK_TRY(stk_expect_kind(stk_rule_out(node, i), STK_BOOLS | STK_NUMBERS));
  return expect_queue(node, 1, node->result_count);
}

stk_status stk_check_infeed_continues(const stk_node *node) {
  STK_TRY(expect_queue(node, 2, 1));
  STK_TRY(stk_expect_operand(node, 1, stk_scalar_of(STK_BOOL)));
  return stk_expect_result(node, 0, stk_scalar_of(STK_BOOL));
}

stk_status stk_check_infeed_taken(const stk_node *node) {
  STK_TRY(expect_queue(node, 1, 1));
  return stk_expect_result(node, 0, stk_scalar_of(STK_U32));
}

stk_status stk_check_outfeed(const stk_node *node) {
  return expect_queue(node, node->operand_count ? node->operand_count : 1, 0);
}
