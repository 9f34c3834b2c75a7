/* Chooses along which axes each product is split, and how its right operand reaches the kernel:
 * whichever the cost model finds fastest. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "compiler/passes.h"

typedef struct {
  stk_draft *draft;
  stk_step *step;
  stk_product_step best;
  double least_cycles;
} search;

static double packing_before_cycles(const search *s) {
  const stk_product_step *p = s->step->product;
  if (p->form != STK_RHS_PACKED_BEFORE || stk_is_invariant(s->draft, p->buffers[STK_RHS])) return 0;
  stk_step pack = {STK_STEP_PACK, .product = s->step->product};
  stk_cost_product(s->draft, &pack);
  return stk_best_cut(&s->draft->compiler->machine, stk_grain_of(&pack)).cycles;
}

/* The steps next to it are taken to share its band wherever its split lets them. */
static void consider(search *s, stk_axis_role split, int64_t row_groups, stk_rhs_form form) {
  const stk_machine *machine = &s->draft->compiler->machine;
  stk_product_step *p = s->step->product;
  p->split = split;
  p->row_groups = row_groups;
  p->form = form;
  stk_describe_step(s->draft, s->step);
  stk_grain grain = stk_grain_of(s->step);
  double lost_bytes = 0, fused = fmin(1, (double)grain.strips / machine->tiles);
  for (int u = 0; u < s->step->uses.count; u++) {
    const stk_use *use = &s->step->uses.items[u];
    double bytes = (double)stk_buffer_bytes(use->buffer);
    bytes *= use->buffer->place.home == STK_IN_WORKSPACE ? 2 : 0.25;
    double kept = use->reach == STK_SLICED ? fused * bytes : 0;
    grain.passed_bytes += kept;
    lost_bytes += bytes - kept;
  }
  double cycles = stk_best_cut(machine, grain).cycles + packing_before_cycles(s) +
                  stk_fetch_cycles(lost_bytes) / machine->tiles;
  if (cycles >= s->least_cycles) return;
  s->least_cycles = cycles;
  s->best = *p;
}

static void consider_splits(search *s, stk_rhs_form form) {
  const stk_product_step *p = s->step->product;
  const stk_axes *axes = p->axes;
  int64_t outputs = axes[STK_BATCH].size * axes[STK_ROWS].size * axes[STK_COLS].size;
  if (axes[STK_BATCH].size > 1) consider(s, STK_BATCH, 1, form);
  if (axes[STK_ROWS].size > 1) consider(s, STK_ROWS, 1, form);
  /* Tiles keep totals of their own for the whole result, so this product must write all of it. */
  bool cuts_groups = p->group > 1 && form == STK_RHS_PACKED_BEFORE;
  if (outputs == p->buffers[STK_OUT]->elements && !cuts_groups) consider(s, STK_DEPTH, 1, form);
  int64_t most = stk_min(axes[STK_ROWS].size, s->draft->compiler->machine.tiles);
  for (int64_t groups = 1; groups <= most; groups += stk_max(1, groups / 4))
    consider(s, STK_COLS, groups, form);
}

static void consider_forms(search *s) {
  enum { NEAR_BYTES = 512, FEW_ROWS = 32 };
  const stk_compiler *compiler = s->draft->compiler;
  const stk_product_step *p = s->step->product;
  const stk_axes *cols = &p->axes[STK_COLS], *depth = &p->axes[STK_DEPTH];
  const stk_buffer *rhs = p->buffers[STK_RHS];
  bool lone = p->axes[STK_BATCH].size == 1, invariant = lone && stk_is_invariant(s->draft, rhs);
  bool usable = cols->rank == 1 && cols->strides[STK_RHS][0] == 1 && depth->rank == 1 &&
                cols->size % compiler->kernels->product[p->dtype]->lanes == 0 && p->as_is[STK_RHS];
  bool near = llabs(depth->strides[STK_RHS][0]) * (int64_t)stk_dtype_size(p->dtype) <= NEAR_BYTES;
  bool small = stk_buffer_bytes(rhs) <= compiler->machine.cache_bytes / 2;
  if (usable && (near || (p->axes[STK_ROWS].size <= FEW_ROWS && small && !invariant))) {
    consider_splits(s, STK_RHS_IN_PLACE);
    return;
  }
  /* Under recomputation no packed copy of the weights is to wait in memory. */
  if (invariant || (lone && !stk_compiler_option(compiler, STK_OPTION_RECOMPUTE)))
    consider_splits(s, STK_RHS_PACKED_BEFORE);
  consider_splits(s, STK_RHS_PACKED_IN_STEP);
}

static stk_step *pack_before(stk_draft *draft, const stk_step *step) {
  stk_product_step *p = step->product;
  int64_t cols =
      stk_round_up(p->axes[STK_COLS].size, draft->compiler->kernels->product[p->dtype]->lanes);
  stk_step *pack = STK_NEW(draft->arena, stk_step, 1);
  *pack = (stk_step){STK_STEP_PACK, step->node,
                     .product = stk_arena_copy(draft->arena, p, 1, sizeof *p)};
  p->buffers[STK_RHS] = pack->product->buffers[STK_OUT] =
      stk_new_buffer(draft, p->dtype, cols * stk_depth_words(p, p->axes[STK_DEPTH].size));
  p->offsets[STK_RHS] = 0;
  stk_describe_step(draft, pack);
  return pack;
}

void stk_plan_products(stk_draft *draft) {
  const stk_steps given = draft->steps;
  draft->steps = (stk_steps){0};
  for (int i = 0; i < given.count; i++) {
    stk_step *step = given.items[i];
    if (step->kind == STK_STEP_PRODUCT && step->product->form != STK_RHS_BY_DEPTH) {
      search s = {draft, step, *step->product, INFINITY};
      if (stk_runs_by_panels(step->product))
        consider_forms(&s);
      else
        consider_splits(&s, step->product->form);
      *step->product = s.best;
      if (s.best.form == STK_RHS_PACKED_BEFORE)
        STK_PUSH(draft->arena, draft->steps, pack_before(draft, step));
      stk_describe_step(draft, step);
    }
    STK_PUSH(draft->arena, draft->steps, step);
  }
}
