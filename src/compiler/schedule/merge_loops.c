/* Merges loops within a band. What one stores and the next loads then stays in a block, and what
 * both compute is computed once. */
#include "compiler/passes.h"

enum {
  MOST_INSTRS = 128,
  SMALL_LOOP = 16,
  POLYNOMIAL = 12, /* the cost of the dearest op that machine code has */
  REACH = 48,      /* how many steps back a partner is sought, which keeps compile time linear */
};

static const stk_use *use_of(const stk_step *step, const stk_buffer *buffer) {
  for (int u = 0; u < step->uses.count; u++)
    if (step->uses.items[u].buffer == buffer) return &step->uses.items[u];
  return NULL;
}

typedef enum { UNRELATED, SIBLINGS, DEPENDENT } relation;

static relation relate(const stk_step *a, const stk_step *b) {
  relation found = UNRELATED;
  for (int u = 0; u < a->uses.count; u++) {
    const stk_use *x = &a->uses.items[u], *y = use_of(b, x->buffer);
    if (y && (x->writes || y->writes)) return DEPENDENT;
    if (y && x->reach == STK_SLICED && y->reach == STK_SLICED) found = SIBLINGS;
  }
  return found;
}

/* The merged loop may visit its indices in any order if no element that one index writes is
 * touched at another. A load that follows the matching store has been replaced already. */
static bool is_order_free(const stk_loop *loop) {
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *write = &loop->instrs.items[i];
    for (int k = 0; stk_instr_writes(write) && k < loop->instrs.count; k++) {
      const stk_instr *other = &loop->instrs.items[k];
      if (k == i || other->access.buffer != write->access.buffer) continue;
      if (write->kind == STK_FOLD) return false;
      bool updates = other->kind == STK_LOAD && k < i &&
                     stk_access_equal(&other->access, &write->access, loop->rank);
      bool apart = other->kind == STK_STORE && write->access.buffer->written_once;
      if (!updates && !apart) return false;
    }
  }
  return true;
}

/* Machine code has no form for these, and would be lost to the loop that they joined. */
static bool needs_kernels(const stk_loop *loop) {
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    bool is_sine = instr->op == STK_OP_SINE || instr->op == STK_OP_COSINE;
    if (stk_dtype_size(instr->dtype) > 4 ||
        (instr->kind == STK_APPLY && (is_sine || stk_instr_cost(instr) > POLYNOMIAL)))
      return true;
  }
  return false;
}

/* NULL if the two cannot be one loop that is cut as they were. */
static stk_step *merged(stk_draft *draft, const stk_step *first, const stk_step *second) {
  if (first->kind != STK_STEP_LOOP || first->loop->split_axis != 0) return NULL;
  stk_expr loops[] = {&first->loop->loop, &second->loop->loop};
  if (stk_loop_elements(loops[0]) != stk_loop_elements(loops[1]) ||
      loops[0]->instrs.count + loops[1]->instrs.count > MOST_INSTRS)
    return NULL;
  if (stk_loop_elements(loops[0]) > SMALL_LOOP &&
      needs_kernels(loops[0]) != needs_kernels(loops[1]))
    return NULL;
  int results[2];
  stk_loop *loop = stk_loop_join(draft->arena, loops, 2, results);
  if (!loop || !is_order_free(loop)) return NULL;
  stk_step *step = stk_arena_copy(draft->arena, second, 1, sizeof *second);
  step->loop = STK_NEW(draft->arena, stk_loop_step, 1);
  step->loop->loop = *loop;
  step->loop->minor_axis = -1;
  step->uses.items = NULL;
  step->uses.capacity = 0;
  stk_describe_step(draft, step);
  return step;
}

static bool has_dependent(stk_step *const *steps, int producer, int end) {
  for (int i = producer + 1; i < end; i++)
    if (relate(steps[producer], steps[i]) == DEPENDENT) return true;
  return false;
}

/* Merges the last step with an earlier one: where that one stands if nothing between holds the
 * last one back, or else at the end if nothing between needs the earlier. */
static bool merge_last(stk_draft *draft, stk_steps *steps) {
  int last = steps->count - 1;
  stk_step **items = steps->items;
  if (items[last]->kind != STK_STEP_LOOP || items[last]->loop->split_axis != 0) return false;
  bool can_rise = true;
  for (int i = last - 1; i >= 0 && i >= last - REACH; i--) {
    relation related = relate(items[last], items[i]);
    if (related == UNRELATED) continue;
    stk_step *both =
        can_rise || !has_dependent(items, i, last) ? merged(draft, items[i], items[last]) : NULL;
    if (!both) {
      can_rise &= related != DEPENDENT;
      continue;
    }
    bool stays = can_rise && has_dependent(items, i, last);
    for (int k = i; !stays && k < last - 1; k++) items[k] = items[k + 1];
    items[stays ? i : last - 1] = both;
    steps->count--;
    return !stays;
  }
  return false;
}

void stk_merge_loops(stk_draft *draft, stk_band *band) {
  const stk_steps given = band->steps;
  band->steps.count = 0;
  for (int i = 0; i < given.count; i++) {
    band->steps.items[band->steps.count++] = given.items[i];
    while (merge_last(draft, &band->steps)) continue;
  }
}
