/* A case. A result that a branch passes on, or updates in part, takes its operand's memory. */
#include "base/util.h"
#include "compiler/lower/lowering.h"

int stk_source_in_branches(const stk_node *node, int result) {
  for (int r = 0; r < node->regions.count; r++) {
    const stk_value *value = node->regions.items[r]->results.items[result];
    while (value->node &&
           (value->node->op == STK_OP_DYNAMIC_UPDATE_SLICE || value->node->op == STK_OP_SCATTER))
      value = value->node->operands[value->index];
    if (!value->node && stk_shape_equal(value->shape, node->results[result].shape))
      return value->index;
  }
  return -1;
}

static void pass_operands(stk_lowering *l, stk_call_step *call, stk_expr *known, bool *turned) {
  call->operands[0] = stk_dense(l, stk_operand(l, 0).expr);
  for (int i = 0; i + 1 < call->operand_count; i++) {
    stk_term x = stk_operand(l, i + 1);
    known[i] = stk_constant_or_null(x.expr);
    turned[i] = stk_is_turned(l, x);
    call->operands[i + 1] = stk_dense(l, turned[i] ? stk_turn(l, x.expr, l->problems) : x.expr);
  }
}

static void pass_results(stk_lowering *l, stk_call_step *call, const bool *turned, int *donors,
                         bool *turned_results) {
  bool *taken = STK_NEW(l->arena, bool, call->operand_count);
  for (int i = 0; i < call->result_count; i++) {
    const stk_value *result = &l->node->results[i];
    int source = stk_source_in_branches(l->node, i);
    stk_buffer **operand = &call->operands[source + 1];
    bool donates = source >= 0 && !taken[source] && !(*operand)->read_only &&
                   l->values[l->node->operands[source + 1]->id].last_user == l->node;
    donors[i] = donates ? source : -1;
    turned_results[i] = source >= 0 ? turned[source] : stk_should_turn(l, result->shape);
    if (donates) { /* the copy is elided unless something still reads the original */
      taken[source] = true;
      call->results[i] = *operand = stk_copy(l, stk_expr_buffer(l->arena, *operand));
    } else {
      call->results[i] =
          stk_new_buffer(l->draft, result->shape.dtype, stk_shape_elements(result->shape));
    }
    stk_expr e = stk_expr_buffer(l->arena, call->results[i]);
    l->values[result->id].expr = turned_results[i] ? stk_turn_back(l, e, l->problems) : e;
  }
}

void stk_lower_case(stk_lowering *l) {
  stk_call_step *call = stk_new_call(l);
  stk_expr *known = STK_NEW(l->arena, stk_expr, call->operand_count);
  bool *turned = STK_NEW(l->arena, bool, call->operand_count);
  bool *turned_results = STK_NEW(l->arena, bool, call->result_count);
  int *donors = STK_NEW(l->arena, int, call->result_count);
  pass_operands(l, call, known, turned);
  pass_results(l, call, turned, donors, turned_results);
  int64_t largest = 0;
  for (int i = 0; i < l->node->regions.count; i++) {
    stk_signature branch = {
        l->node->regions.items[i], donors,           known,
        .problems = l->problems,   .turned = turned, .turned_results = turned_results};
    call->plans[i] = stk_make_plan(l->draft->compiler, branch);
    call->plan_offsets[i] = stk_address_table_bytes(call);
    largest = stk_max(largest, call->plans[i]->workspace_bytes);
  }
  stk_emit(l, (stk_step){.kind = STK_STEP_CASE,
                         .call = call,
                         .scratch_bytes = stk_address_table_bytes(call) + largest});
}
