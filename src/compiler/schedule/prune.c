/* Passes that take work out of a list of steps: dead steps, needless copies, loop invariants. */
#include "compiler/passes.h"

static bool is_wanted(const stk_buffer *buffer, const bool *read) {
  return buffer->is_result || read[buffer->id];
}

static void drop_dead_writes(stk_draft *draft, stk_step *step, const bool *read) {
  stk_loop *loop = &step->loop->loop;
  bool dropped = false;
  for (int i = 0; i < loop->instrs.count; i++) {
    stk_instr *instr = &loop->instrs.items[i];
    if (!stk_instr_writes(instr) || is_wanted(instr->access.buffer, read)) continue;
    *instr = (stk_instr){.kind = STK_CONSTANT};
    dropped = true;
  }
  if (!dropped) return;
  stk_loop_drop_unused(draft->arena, loop);
  stk_describe_step(draft, step);
}

void stk_drop_dead_steps(stk_draft *draft, stk_steps *steps, bool *read) {
  int first_kept = steps->count;
  for (int i = steps->count - 1; i >= 0; i--) {
    stk_step *step = steps->items[i];
    bool wanted = false;
    for (int u = 0; u < step->uses.count; u++)
      wanted |= step->uses.items[u].writes && is_wanted(step->uses.items[u].buffer, read);
    if (!wanted) continue;
    if (step->kind == STK_STEP_LOOP) drop_dead_writes(draft, step, read);
    for (int u = 0; u < step->uses.count; u++)
      read[step->uses.items[u].buffer->id] |= step->uses.items[u].reads;
    steps->items[--first_kept] = step;
  }
  steps->count -= first_kept;
  for (int i = 0; first_kept && i < steps->count; i++)
    steps->items[i] = steps->items[first_kept + i];
}

static bool spans_in_order(const stk_loop *loop, const stk_access *access) {
  return access->offset == 0 && access->buffer->elements == loop->dims[0] &&
         (loop->dims[0] == 1 || access->strides[0] == 1);
}

static bool is_whole_copy(const stk_step *step) {
  if (step->kind != STK_STEP_LOOP) return false;
  const stk_loop *loop = &step->loop->loop;
  const stk_instr *instrs = loop->instrs.items;
  return loop->rank == 1 && loop->instrs.count == 2 && instrs[0].kind == STK_LOAD &&
         instrs[1].kind == STK_STORE && spans_in_order(loop, &instrs[0].access) &&
         spans_in_order(loop, &instrs[1].access);
}

/* A result that was updated in an argument other than its donor moves out to a buffer of its own.
 */
static void separate_results(stk_draft *draft) {
  for (int i = 0; i < draft->signature.region->results.count; i++) {
    stk_buffer *result = draft->results[i] = stk_current_buffer(draft->results[i]);
    int donor = draft->signature.donors ? draft->signature.donors[i] : -1;
    if (result->place.home != STK_IN_ARGUMENT || result->place.offset == donor) continue;
    result->is_result = false;
    draft->results[i] = stk_new_buffer(draft, result->dtype, result->elements);
    draft->results[i]->is_result = true;
    STK_PUSH(draft->arena, draft->steps, stk_new_copy_step(draft, result, draft->results[i]));
  }
}

void stk_elide_copies(stk_draft *draft) {
  stk_steps *steps = &draft->steps;
  int *last_use = STK_NEW(draft->arena, int, draft->plan->buffers.count);
  for (int i = 0; i < steps->count; i++)
    for (int u = 0; u < steps->items[i]->uses.count; u++)
      last_use[steps->items[i]->uses.items[u].buffer->id] = i;
  int kept = 0;
  for (int i = 0; i < steps->count; i++) {
    stk_step *step = steps->items[i];
    for (int u = 0; u < step->uses.count; u++)
      if (step->uses.items[u].buffer->replacement) stk_describe_step(draft, step);
    if (is_whole_copy(step)) {
      stk_buffer *from = step->loop->loop.instrs.items[0].access.buffer;
      stk_buffer *to = step->loop->loop.instrs.items[1].access.buffer;
      if (!from->read_only && !from->is_result && last_use[from->id] == i &&
          to->place.home != STK_IN_LOAN) {
        to->replacement = from;
        from->is_result = to->is_result;
        from->written_once = false;
        last_use[from->id] = last_use[to->id];
        continue;
      }
    }
    steps->items[kept++] = step;
  }
  steps->count = kept;
  separate_results(draft);
}

static bool touches_any(const stk_step *step, const bool *flagged) {
  for (int u = 0; u < step->uses.count; u++)
    if (flagged[step->uses.items[u].buffer->id]) return true;
  return false;
}

void stk_hoist_invariants(stk_draft *draft) {
  const stk_plan *plan = draft->plan;
  bool *varies = STK_NEW(draft->arena, bool, plan->buffers.count);
  for (int i = 0; i < plan->buffers.count; i++) {
    const stk_buffer *buffer = plan->buffers.items[i];
    varies[i] = !buffer->read_only && (buffer->is_result || buffer->place.home == STK_IN_ARGUMENT);
  }
  /* A buffer varies if any of its writers does, and then so do its earlier writers. */
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < draft->steps.count; i++) {
      stk_step *step = draft->steps.items[i];
      step->hoisted = !touches_any(step, varies);
      for (int u = 0; !step->hoisted && u < step->uses.count; u++) {
        const stk_use *use = &step->uses.items[u];
        changed |= use->writes && !varies[use->buffer->id];
        varies[use->buffer->id] |= use->writes;
      }
    }
  }
}
