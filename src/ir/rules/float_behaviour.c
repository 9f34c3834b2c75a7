/* The targets of compiler/graph/float_behaviour.h and runtime/host/noise.h. */
#include "ir/rules/rules.h"
#include "ir/targets.h"

stk_status stk_check_trap(const stk_node *node) {
  STK_REQUIRE(node->operand_count == 1 && !node->result_count,
              "it takes a fault and gives nothing");
  return stk_expect_operand(node, 0, stk_scalar_of(STK_I32));
}

stk_status stk_check_rounding_seed(const stk_node *node) {
  STK_REQUIRE(!node->operand_count && node->result_count == 1, "it takes nothing and gives a seed");
  return stk_expect_result(node, 0, stk_scalar_of(STK_U32));
}

stk_status stk_check_fresh_seed(const stk_node *node) {
  STK_REQUIRE(!node->operand_count && node->result_count == 1, "it takes nothing and gives a seed");
  return stk_expect_result(node, 0, (stk_shape){STK_U32, 1, (int64_t[]){2}});
}
