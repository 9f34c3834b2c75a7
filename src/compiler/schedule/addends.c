/* total + a @ b, as gradients are summed over the trips of a loop, needs no pass of its own: the
 * product adds to the total where it lies. */
#include "compiler/passes.h"

/* Which steps touch a buffer, counted from 1. */
typedef struct {
  int uses, last, before_last;
  bool hoisted; /* its last writer is */
} history;

static bool is_plain_sum(const stk_step *step) {
  if (step->kind != STK_STEP_LOOP) return false;
  const stk_loop *loop = &step->loop->loop;
  const stk_instr *instrs = loop->instrs.items;
  return loop->instrs.count == 4 && instrs[0].kind == STK_LOAD && instrs[1].kind == STK_LOAD &&
         instrs[2].kind == STK_APPLY && instrs[2].op == STK_OP_ADD && instrs[3].kind == STK_STORE &&
         stk_expr_is_flat(loop);
}

/* The product that makes `term` for the sum alone, if `total` dies in the sum and is idle from
 * that product on; else -1. Work that a loop does only once is left to be done so. */
static int product_to_fuse(const stk_draft *draft, const history *histories, int sum,
                           const stk_buffer *term, const stk_buffer *total) {
  const history *made = &histories[term->id], *kept = &histories[total->id];
  if (made->uses != 2 || made->last != sum + 1 || term->is_result || made->hoisted) return -1;
  if (kept->last != sum + 1 || kept->before_last >= made->before_last || total->read_only ||
      total->is_result || kept->hoisted)
    return -1;
  const stk_step *step = draft->steps.items[made->before_last - 1];
  if (step->kind != STK_STEP_PRODUCT || step->product->buffers[STK_OUT] != term) return -1;
  const stk_axes *axes = step->product->axes;
  bool covers = axes[STK_BATCH].size * axes[STK_ROWS].size * axes[STK_COLS].size == term->elements;
  return covers && !step->product->adds ? made->before_last - 1 : -1;
}

static history *trace_buffers(stk_draft *draft) {
  if (draft->signature.repeats) stk_hoist_invariants(draft);
  history *histories = STK_NEW(draft->arena, history, draft->plan->buffers.count);
  for (int s = 0; s < draft->steps.count; s++) {
    const stk_step *step = draft->steps.items[s];
    for (int u = 0; u < step->uses.count; u++) {
      const stk_use *use = &step->uses.items[u];
      history *h = &histories[use->buffer->id];
      *h = (history){h->uses + 1, s + 1, h->last, use->writes ? step->hoisted : h->hoisted};
    }
  }
  return histories;
}

/* The total is copied to the sum's place first, and stk_elide_copies then removes the copy. */
void stk_fuse_addends(stk_draft *draft) {
  history *histories = trace_buffers(draft);
  const stk_steps given = draft->steps;
  stk_step **copies = STK_NEW(draft->arena, stk_step *, given.count); /* to go before each step */
  bool *fused = STK_NEW(draft->arena, bool, given.count);
  for (int s = 0; s < given.count; s++) {
    if (!is_plain_sum(given.items[s])) continue;
    const stk_instr *instrs = given.items[s]->loop->loop.instrs.items;
    stk_buffer *sum = instrs[3].access.buffer;
    for (int side = 0; side < 2 && !fused[s] && sum->place.home == STK_IN_WORKSPACE; side++) {
      stk_buffer *total = instrs[!side].access.buffer;
      int at = product_to_fuse(draft, histories, s, instrs[side].access.buffer, total);
      if (at < 0) continue;
      copies[at] = stk_new_copy_step(draft, total, sum);
      given.items[at]->product->buffers[STK_OUT] = sum;
      given.items[at]->product->adds = true;
      stk_describe_step(draft, given.items[at]);
      fused[s] = true;
    }
  }
  draft->steps = (stk_steps){0};
  for (int s = 0; s < given.count; s++) {
    if (copies[s]) STK_PUSH(draft->arena, draft->steps, copies[s]);
    if (!fused[s]) STK_PUSH(draft->arena, draft->steps, given.items[s]);
  }
}
