/* The custom calls that fail a run. TensorFlow cannot make one without a result, so each may have a
 * bool that is never written. */
#include "ir/rules/rules.h"
#include "ir/targets.h"

static stk_status expect_one_operand(const stk_node *node) {
  STK_REQUIRE(node->operand_count == 1 && node->result_count <= 1, "it takes one tensor");
  return node->result_count ? stk_expect_result(node, 0, stk_scalar_of(STK_BOOL)) : STK_OK;
}

/* stoker.require(condition) has the message as its options. */
stk_status stk_check_require(const stk_node *node) {
  STK_TRY(expect_one_operand(node));
  return stk_expect_operand(node, 0, stk_scalar_of(STK_BOOL));
}

/* stoker.require_rows(ids) wants each id from 0 to below the number that is its options. */
stk_status stk_check_require_rows(const stk_node *node) {
  STK_TRY(expect_one_operand(node));
  STK_REQUIRE(stk_node_bytes(node, STK_ATTR_BACKEND_CONFIG).size, "it needs a number of rows");
  return stk_expect_kind(stk_rule_in(node, 0), STK_INTEGERS);
}
