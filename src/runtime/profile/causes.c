#include "runtime/profile/causes.h"

#include <inttypes.h>
#include <stdio.h>

#include "plan/loop.h"

static stk_slow_cause cause_in_loop(const stk_loop *loop, char *name, size_t room) {
  enum { SHORT_ROW = 8, MANY_ROWS = 128 };
  int64_t elements = stk_loop_elements(loop), cols = loop->dims[loop->rank - 1];
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->kind != STK_APPLY || stk_instr_cost(instr) < STK_ONE_AT_A_TIME) continue;
    snprintf(name, room, "loop %" PRId64 " %s in %s", elements, stk_ops[instr->op].name,
             stk_dtype_name(instr->dtype));
    return STK_BY_ELEMENT;
  }
  return cols < SHORT_ROW && elements >= cols * MANY_ROWS ? STK_SHORT_ROWS : STK_NO_CAUSE;
}

stk_slow_cause stk_find_slow_cause(const stk_step *step, char *name, size_t room) {
  if (step->kind == STK_STEP_LOOP) return cause_in_loop(&step->loop->loop, name, room);
  if (step->kind != STK_STEP_EVALUATE) return STK_NO_CAUSE;
  const stk_node *node = step->node;
  bool is_lapacks = node->op == STK_OP_CUSTOM_CALL || node->op == STK_OP_CHOLESKY ||
                    node->op == STK_OP_TRIANGULAR_SOLVE;
  if (is_lapacks || !node->operand_count) return STK_NO_CAUSE;
  snprintf(name, room, "evaluate %s in %s", stk_ops[node->op].name,
           stk_dtype_name(node->operands[node->op == STK_OP_SELECT]->shape.dtype));
  return STK_EVALUATED;
}
