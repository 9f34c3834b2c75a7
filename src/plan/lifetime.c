#include "plan/lifetime.h"

#include "plan/loop.h"

stk_lifetime *stk_find_lifetimes(stk_arena *arena, const stk_plan *plan) {
  stk_lifetime *lives = STK_NEW(arena, stk_lifetime, plan->buffers.count);
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_steps *steps = &plan->bands.items[b].steps;
    for (int s = 0; s < steps->count; s++) {
      for (int u = 0; u < steps->items[s]->uses.count; u++) {
        const stk_use *use = &steps->items[s]->uses.items[u];
        stk_lifetime *life = &lives[use->buffer->id];
        stk_moment now = {b, s, use->reach == STK_SLICED};
        if (!life->used) *life = (stk_lifetime){true, now, now};
        if (life->first.band == b) life->first.sliced &= now.sliced;
        if (life->last.band == b) now.sliced &= life->last.sliced;
        life->last = now;
      }
    }
  }
  return lives;
}

/* Whether the loop only stores each element of `heir` at the index where it loads that of `old`. */
static bool updates_in_step(const stk_loop *loop, const stk_buffer *old, const stk_buffer *heir) {
  const stk_access *pattern = NULL;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->access.buffer != old && instr->access.buffer != heir) continue;
    if (instr->kind != (instr->access.buffer == old ? STK_LOAD : STK_STORE)) return false;
    stk_access access = instr->access;
    if (!pattern) pattern = &instr->access;
    access.buffer = pattern->buffer;
    if (!stk_access_equal(&access, pattern, loop->rank)) return false;
  }
  return old->elements == heir->elements;
}

bool stk_may_overwrite(const stk_plan *plan, const stk_lifetime *lives, const stk_buffer *old,
                       const stk_buffer *heir) {
  if (!lives[old->id].used || !lives[heir->id].used) return true;
  stk_moment end = lives[old->id].last, start = lives[heir->id].first;
  if (end.band != start.band) return end.band < start.band;
  if (!end.sliced || !start.sliced) return false;
  if (end.step != start.step) return end.step < start.step;
  const stk_step *step = plan->bands.items[end.band].steps.items[end.step];
  return step->kind == STK_STEP_LOOP && updates_in_step(&step->loop->loop, old, heir);
}
