/* The rules of the custom calls that ir/parallel/collectives.h describes. */
#include "ir/parallel/collectives.h"

#include "base/options.h"
#include "ir/rules/rules.h"
#include "ir/targets.h"

static stk_status expect_counts(const stk_node *node, int operands, int results) {
  STK_REQUIRE(stk_node_int(node, STK_ATTR_HAS_SIDE_EFFECT), "it must have a side effect");
  STK_REQUIRE(node->operand_count == operands && node->result_count == results,
              "it cannot have %d operands and %d results", node->operand_count, node->result_count);
  for (int i = 0; i < operands; i++)
    STK_TRY(stk_expect_kind(stk_rule_in(node, i), STK_BOOLS | STK_NUMBERS));
  return STK_OK;
}

/* Takes every `stride`th item from `first`. */
static stk_status expect_distinct(stk_ints members, int first, int stride, int64_t least) {
  uint64_t seen = 0;
  for (int i = first; i < members.count; i += stride) {
    int64_t member = members.items[i];
    STK_REQUIRE(member >= least && member < STK_MAX_UNITS && (member < 0 || !(seen >> member & 1)),
                "its groups name a member twice, or one that is not from 0 to %d",
                STK_MAX_UNITS - 1);
    if (member >= 0) seen |= UINT64_C(1) << member;
  }
  return STK_OK;
}

static stk_status expect_groups(const stk_node *node, bool may_span, bool may_pad) {
  int size = stk_target_number(node, "size"), replicas = stk_target_number(node, "replicas");
  int processes = stk_target_number(node, "processes");
  stk_ints groups = stk_node_ints(node, STK_ATTR_REPLICA_GROUPS);
  STK_REQUIRE(size >= 0 && replicas >= 0 && processes >= 0, "an option is malformed");
  STK_REQUIRE(!groups.count || (size && groups.count % size == 0), "its groups are incomplete");
  STK_TRY(expect_distinct(groups, 0, 1, may_pad ? -1 : 0));
  if (!processes) return STK_OK;
  STK_REQUIRE(may_span && !groups.count && replicas && size > replicas && size % replicas == 0 &&
                  processes % (size / replicas) == 0,
              "groups of %d cannot span %d processes of %d replicas", size, processes, replicas);
  return STK_OK;
}

static stk_status expect_reducer(const stk_node *node) {
  stk_opcode op = stk_reducer_of(node);
  STK_REQUIRE(op != STK_OP_COUNT, "it has no reducer");
  bool bitwise = op == STK_OP_AND || op == STK_OP_OR || op == STK_OP_XOR;
  for (int i = 0; bitwise && i < node->operand_count; i++)
    STK_TRY(stk_expect_kind(stk_rule_in(node, i), STK_BOOLS | STK_INTEGERS));
  return STK_OK;
}

static stk_status expect_rows(const stk_node *node, stk_shape rows) {
  STK_REQUIRE(rows.rank && rows.dims[0] && rows.dims[0] == stk_target_number(node, "size"),
              "%s must have a row for each member of the group", stk_shape_format(rows).text);
  return STK_OK;
}

static stk_shape row_of(stk_shape rows) {
  return (stk_shape){rows.dtype, rows.rank - 1, rows.dims + 1};
}

stk_status stk_check_all_reduce(const stk_node *node) {
  STK_TRY(expect_counts(node, node->operand_count, node->operand_count));
  for (int i = 0; i < node->operand_count; i++)
    STK_TRY(stk_expect_result(node, i, stk_rule_in(node, i)));
  STK_TRY(expect_reducer(node));
  return expect_groups(node, true, true);
}

stk_status stk_check_all_reduce_start(const stk_node *node) {
  STK_TRY(expect_counts(node, node->operand_count, 0));
  STK_REQUIRE(stk_target_number(node, "processes") > 0, "it must span processes");
  STK_TRY(expect_reducer(node));
  return expect_groups(node, true, false);
}

stk_status stk_check_all_gather(const stk_node *node) {
  STK_TRY(expect_counts(node, 1, 1));
  STK_TRY(expect_rows(node, stk_rule_out(node, 0)));
  STK_TRY(stk_expect_operand(node, 0, row_of(stk_rule_out(node, 0))));
  return expect_groups(node, true, false);
}

stk_status stk_check_reduce_scatter(const stk_node *node) {
  STK_TRY(expect_counts(node, node->operand_count, node->operand_count));
  for (int i = 0; i < node->operand_count; i++) {
    STK_TRY(expect_rows(node, stk_rule_in(node, i)));
    STK_TRY(stk_expect_result(node, i, row_of(stk_rule_in(node, i))));
  }
  STK_TRY(expect_reducer(node));
  return expect_groups(node, true, false);
}

stk_status stk_check_all_to_all(const stk_node *node) {
  STK_TRY(expect_counts(node, 1, 1));
  STK_TRY(expect_rows(node, stk_rule_in(node, 0)));
  STK_TRY(stk_expect_result(node, 0, stk_rule_in(node, 0)));
  return expect_groups(node, false, false);
}

stk_status stk_check_collective_permute(const stk_node *node) {
  STK_TRY(expect_counts(node, 1, 1));
  stk_ints pairs = stk_node_ints(node, STK_ATTR_REPLICA_GROUPS);
  STK_REQUIRE(pairs.count % 2 == 0, "a source has no target");
  STK_TRY(expect_distinct(pairs, 0, 2, 0));
  STK_TRY(expect_distinct(pairs, 1, 2, 0));
  return stk_expect_result(node, 0, stk_rule_in(node, 0));
}

stk_status stk_check_member(const stk_node *node) {
  STK_TRY(expect_counts(node, 0, 1));
  return stk_expect_result(node, 0, stk_scalar_of(STK_U32));
}

/* The reader, which alone can give it a region, has worked its results out from that. */
stk_status stk_check_manual(const stk_node *node) {
  STK_REQUIRE(stk_node_int(node, STK_ATTR_SHARDING) > 0, "it has no region");
  return STK_OK;
}
