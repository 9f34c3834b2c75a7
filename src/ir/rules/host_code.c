/* The rules of the custom calls that reach a user's kernels and tables. */
#include "ir/custom_call.h"
#include "ir/rules/rules.h"
#include "ir/targets.h"

stk_status stk_check_custom_op(const stk_node *node) {
  stk_custom_call call;
  STK_REQUIRE(stk_custom_call_read(node, &call), "its description is malformed or too new");
  uint64_t taken = 0;
  for (int i = 0; i < node->operand_count; i++) {
    int output = call.aliases[i];
    if (output < 0) continue;
    STK_REQUIRE(!(taken >> output & 1), "%s: two inputs alias output %d", call.name, output);
    taken |= UINT64_C(1) << output;
    stk_shape in = stk_rule_in(node, i), out = stk_rule_out(node, output);
    STK_REQUIRE(stk_shape_equal(in, out), "%s: input %d is %s, so it cannot alias output %d, a %s",
                call.name, i, stk_shape_format(in).text, output, stk_shape_format(out).text);
  }
  return STK_OK;
}

/* The rows have the axes of the indices, which are the first operand, and one more. */
static stk_status expect_rows(const stk_node *node, stk_shape rows) {
  stk_shape indices = stk_rule_in(node, 0);
  STK_REQUIRE(stk_node_int(node, STK_ATTR_HAS_SIDE_EFFECT), "it must have a side effect");
  STK_TRY(stk_expect_kind(indices, STK_INTEGERS));
  STK_REQUIRE(rows.rank == indices.rank + 1, "the rows must have one axis more than the indices");
  return stk_expect_operand(node, 0, (stk_shape){indices.dtype, indices.rank, rows.dims});
}

stk_status stk_check_table_lookup(const stk_node *node) {
  STK_REQUIRE(node->operand_count == 1 && node->result_count == 1, "it takes indices for rows");
  return expect_rows(node, stk_rule_out(node, 0));
}

stk_status stk_check_table_update(const stk_node *node) {
  STK_REQUIRE(node->operand_count == 3 && !node->result_count,
              "it takes indices, gradients and a rate, and gives nothing");
  STK_TRY(stk_expect_kind(stk_rule_in(node, 1), STK_FLOATS));
  bool wide = stk_rule_in(node, 1).dtype == STK_F64;
  STK_TRY(stk_expect_operand(node, 2, stk_scalar_of(wide ? STK_F64 : STK_F32)));
  return expect_rows(node, stk_rule_in(node, 1));
}
