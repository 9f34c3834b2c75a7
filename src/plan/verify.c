#include "plan/verify.h"

#include <stdlib.h>

#include "base/util.h"
#include "plan/lifetime.h"
#include "plan/loop.h"

static stk_status fault(const stk_step *step, const stk_buffer *buffer, const char *what) {
  return stk_fail(STK_INTERNAL, "a %s step %s buffer %d", stk_step_name(step), what, buffer->id);
}

static stk_status check_span(const stk_step *step, const stk_buffer *buffer, stk_span span) {
  bool inside = span.lowest >= 0 && span.highest < buffer->elements;
  return inside ? STK_OK : fault(step, buffer, "reaches outside");
}

static stk_status check_loop(const stk_step *step) {
  const stk_loop *loop = &step->loop->loop;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    for (int a = 0; a < instr->arg_count; a++)
      if (instr->args[a] >= i) return stk_fail(STK_INTERNAL, "a loop uses a later instruction");
    if (!instr->access.buffer) continue;
    stk_span span = {instr->access.offset, instr->access.offset};
    stk_widen_span(&span, loop->rank, loop->dims, instr->access.strides, -1);
    STK_TRY(check_span(step, instr->access.buffer, span));
  }
  return STK_OK;
}

static stk_status check_product(const stk_step *step) {
  const stk_product_step *p = step->product;
  for (int operand = STK_LHS; operand <= STK_OUT; operand++) {
    if (operand == STK_RHS && p->form == STK_RHS_PACKED_BEFORE) continue;
    stk_span span = {p->offsets[operand], p->offsets[operand]};
    for (const stk_axes *axes = p->axes; axes < p->axes + STK_COUNT_OF(p->axes); axes++)
      stk_widen_span(&span, axes->rank, axes->dims, axes->strides[operand], -1);
    STK_TRY(check_span(step, p->buffers[operand], span));
  }
  return STK_OK;
}

/* `written` has a flag for each buffer. */
static stk_status check_step(const stk_step *step, bool *written) {
  if (step->strips < 1 || step->extent % step->strips)
    return stk_fail(STK_INTERNAL, "a %s step has uneven strips", stk_step_name(step));
  if (step->kind == STK_STEP_LOOP) STK_TRY(check_loop(step));
  if (step->kind == STK_STEP_PRODUCT) STK_TRY(check_product(step));
  const stk_use *uses = step->uses.items, *end = uses + step->uses.count;
  for (const stk_use *use = uses; use < end; use++) written[use->buffer->id] |= use->writes;
  for (const stk_use *use = uses; use < end; use++) {
    const stk_buffer *buffer = use->buffer;
    if (buffer->replacement) return fault(step, buffer, "uses the replaced");
    if (use->writes && buffer->read_only && buffer->place.home != STK_IN_LOAN)
      return fault(step, buffer, "writes to the read-only");
    if (!written[buffer->id] && stk_in_own_memory(buffer) && stk_buffer_bytes(buffer))
      return fault(step, buffer, "reads the unwritten");
  }
  return STK_OK;
}

/* How the steps of one band have touched a buffer. */
typedef struct {
  const stk_band *band;
  bool written, unsliced;
} touches;

static stk_status check_band(const stk_band *band, touches *seen) {
  for (int s = 0; s < band->steps.count; s++) {
    const stk_step *step = band->steps.items[s];
    if (step->extent % band->strips || (stk_step_is_call(step) && band->steps.count > 1))
      return stk_fail(STK_INTERNAL, "a %s step does not fit its band", stk_step_name(step));
    for (int u = 0; band->steps.count > 1 && u < step->uses.count; u++) {
      const stk_use *use = &step->uses.items[u];
      touches *t = &seen[use->buffer->id];
      bool again = t->band == band;
      *t = (touches){band, use->writes || (again && t->written),
                     use->reach != STK_SLICED || (again && t->unsliced)};
      if (again && t->written && t->unsliced && !stk_band_runs_whole(band))
        return fault(step, use->buffer, "races with its band for");
    }
  }
  return STK_OK;
}

static int by_offset(const void *a, const void *b) {
  int64_t x = (*(stk_buffer *const *)a)->place.offset, y = (*(stk_buffer *const *)b)->place.offset;
  return (x > y) - (x < y);
}

static bool may_share(const stk_plan *plan, const stk_lifetime *lives, const stk_buffer *a,
                      const stk_buffer *b) {
  const stk_lifetime *x = &lives[a->id], *y = &lives[b->id];
  if (x->last.band < y->first.band || y->last.band < x->first.band) return true;
  return a->place.offset == b->place.offset && stk_buffer_bytes(a) == stk_buffer_bytes(b) &&
         (stk_may_overwrite(plan, lives, a, b) || stk_may_overwrite(plan, lives, b, a));
}

static stk_status check_places(stk_arena *arena, const stk_plan *plan) {
  const stk_lifetime *lives = stk_find_lifetimes(arena, plan);
  STK_LIST(stk_buffer *) placed = {0};
  for (int i = 0; i < plan->buffers.count; i++) {
    stk_buffer *buffer = plan->buffers.items[i];
    if (lives[i].used && buffer->place.home == STK_IN_WORKSPACE && stk_buffer_bytes(buffer))
      STK_PUSH(arena, placed, buffer);
  }
  if (placed.count)
    qsort((void *)placed.items, (size_t)placed.count, sizeof(stk_buffer *), by_offset);
  for (int i = 0; i < placed.count; i++) {
    const stk_buffer *a = placed.items[i];
    int64_t end = a->place.offset + stk_buffer_bytes(a);
    if (end > plan->workspace_bytes)
      return stk_fail(STK_INTERNAL, "buffer %d lies outside the workspace", a->id);
    for (int k = i + 1; k < placed.count && placed.items[k]->place.offset < end; k++)
      if (!may_share(plan, lives, a, placed.items[k]))
        return stk_fail(STK_INTERNAL, "buffers %d and %d overlap", a->id, placed.items[k]->id);
  }
  return STK_OK;
}

stk_status stk_verify_plan(stk_arena *arena, const stk_plan *plan, const stk_steps *steps,
                           bool placed) {
  bool *written = STK_NEW(arena, bool, plan->buffers.count);
  touches *seen = STK_NEW(arena, touches, plan->buffers.count);
  for (int s = 0; !plan->bands.count && s < steps->count; s++)
    STK_TRY(check_step(steps->items[s], written));
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    for (int s = 0; s < band->steps.count; s++) STK_TRY(check_step(band->steps.items[s], written));
    STK_TRY(check_band(band, seen));
  }
  /* Past that size the offsets saturate, and the program is refused for its memory. */
  return placed && plan->workspace_bytes < INT64_MAX / 4 ? check_places(arena, plan) : STK_OK;
}
