/* Dynamic slices that are one run of memory, read and written where they lie. A step works out the
 * run's address, and lends it to the steps that follow as a buffer. */
#include "compiler/lower/lowering.h"

stk_place stk_new_loan_place(stk_plan *plan) {
  return (stk_place){.home = STK_IN_LOAN, .offset = plan->loans++ * (int64_t)sizeof(void *)};
}

static stk_buffer *lend(stk_lowering *l, stk_buffer *table, stk_expr offset, int64_t elements) {
  stk_indexed_step *step = STK_NEW(l->arena, stk_indexed_step, 1);
  step->table = table;
  step->offsets = stk_dense(l, offset);
  step->boxes = stk_new_buffer(l->draft, table->dtype, elements);
  step->boxes->place = stk_new_loan_place(l->draft->plan);
  stk_emit(l, (stk_step){.kind = STK_STEP_LEND, .indexed = step});
  return step->boxes;
}

static bool same_value(const stk_lowering *l, stk_expr a, stk_expr b) {
  int numbers[2];
  return stk_loop_join(l->arena, (stk_expr[]){a, b}, 2, numbers) && numbers[0] == numbers[1];
}

static stk_buffer *lend_for_reading(stk_lowering *l, stk_buffer *table, stk_expr offset,
                                    int64_t elements) {
  enum { REACH = 32 };
  for (int i = l->loans.count - 1; i >= 0 && i >= l->loans.count - REACH; i--) {
    const stk_loan *loan = &l->loans.items[i];
    if (loan->table == table && loan->run->elements == elements &&
        same_value(l, loan->offset, offset))
      return loan->run;
  }
  stk_buffer *run = lend(l, table, offset, elements);
  run->read_only = true;
  STK_PUSH(l->arena, l->loans, (stk_loan){table, run, offset});
  return run;
}

stk_expr stk_read_in_place(stk_lowering *l, stk_expr offset, int64_t elements) {
  stk_expr table = stk_operand(l, 0).expr;
  /* Arithmetic that a loop's body does on the whole table is better done once than on every trip.
   */
  bool computed_here = l->node->operands[0]->node && stk_expr_value(table)->kind != STK_LOAD;
  if (computed_here || !stk_expr_is_flat(table)) return NULL;
  for (int i = 0; i < table->instrs.count; i++) {
    const stk_buffer *buffer = table->instrs.items[i].access.buffer;
    if (buffer && !buffer->read_only) return NULL;
  }
  stk_loop *slice = stk_loop_join(l->arena, &table, 1, &(int){0});
  slice->dims[0] = elements;
  for (int i = 0; i < slice->instrs.count; i++) {
    stk_access *access = &slice->instrs.items[i].access;
    if (access->buffer) access->buffer = lend_for_reading(l, access->buffer, offset, elements);
  }
  return slice;
}

/* Whether the update's table is a donated parameter that nothing else sees, before or after. */
static bool updates_only_its_donor(const stk_lowering *l) {
  const stk_signature *signature = &l->draft->signature;
  const stk_value *table = l->node->operands[0], *updated = l->node->results;
  if (table->node || !signature->donors || l->values[table->id].user_count != 1 ||
      l->values[updated->id].user_count != 1 || l->node->operands[1] == table)
    return false;
  for (int i = 0; i < signature->region->results.count; i++)
    if (signature->region->results.items[i] == updated) return signature->donors[i] == table->index;
  return false;
}

stk_expr stk_write_in_place(stk_lowering *l, stk_expr offset, stk_expr update) {
  if (!updates_only_its_donor(l)) return NULL;
  stk_buffer *table = l->draft->params[l->node->operands[0]->index];
  stk_buffer *run = lend(l, table, offset, stk_loop_elements(update));
  run->is_result = true;
  stk_store(l, update, stk_expr_buffer(l->arena, run));
  return stk_expr_buffer(l->arena, table);
}
