/* Gives machine code to the steps that gain from it. Every step can run without, so where the CPU
 * or the system allows none, nothing is lost but speed. */
#include "codegen/x86/x86.h"
#include "platform/code_pages.h"

typedef struct {
  stk_step *step;
  enum { BLOCK_CODE, STEP_CODE, WHILE_CODE } kind;
  int position, bytes;
  int first_constant_use, constant_uses;
  stk_loop_step blocked; /* BLOCK_CODE: the loop as the code wants it */
} entry;

typedef struct {
  const stk_codegen *codegen;
  x86_assembler assembler;
  STK_LIST(entry) entries;
  x86_blocks blocks; /* of the while loop in hand */
} generator;

static bool same_code(const x86_assembler *a, const entry *x, const entry *y) {
  if (x->bytes != y->bytes || x->constant_uses != y->constant_uses ||
      memcmp(a->code.items + x->position, a->code.items + y->position, (size_t)x->bytes) != 0)
    return false;
  const x86_constant_use *uses = a->constant_uses.items;
  for (int i = 0; i < x->constant_uses; i++)
    if (uses[x->first_constant_use + i].constant != uses[y->first_constant_use + i].constant)
      return false;
  return true;
}

/* The layers of a model repeat their loops. Points the entry at an earlier copy of its code. */
static bool share_code(const generator *g, entry *e) {
  enum { REACH = 256 };
  if (!g->codegen->shares_code) return false;
  for (int i = g->entries.count - 1; i >= 0 && i >= g->entries.count - REACH; i--) {
    const entry *twin = &g->entries.items[i];
    if (!same_code(&g->assembler, e, twin)) continue;
    e->position = twin->position;
    e->first_constant_use = twin->first_constant_use;
    return true;
  }
  return false;
}

static bool generate(generator *g, const stk_band *band, entry e) {
  x86_assembler *a = &g->assembler;
  x86_align(a, 16);
  e.position = a->code.count;
  e.first_constant_use = a->constant_uses.count;
  if (e.kind == BLOCK_CODE) e.blocked = *e.step->loop;
  bool done = e.kind == WHILE_CODE ? x86_whole_while(a, g->codegen, e.step, &g->blocks)
              : e.kind == STEP_CODE
                  ? x86_tiny_step(a, g->codegen, band, e.step)
                  : x86_vector_loop(a, g->codegen, &e.blocked, stk_band_runs_whole(band));
  e.bytes = a->code.count - e.position;
  e.constant_uses = a->constant_uses.count - e.first_constant_use;
  const entry appended = e;
  if (!done || share_code(g, &e)) {
    a->code.count = appended.position;
    a->constant_uses.count = appended.first_constant_use;
  }
  if (done) STK_PUSH(a->arena, g->entries, e);
  return done;
}

/* Whether bands are small enough to be part of one function. Larger ones gain nothing by it, and
 * would be lost to the profile and slow to hear an interrupt. */
static bool fit_in_function(const stk_plan *plan, int first_band) {
  enum { MOST_CYCLES = 8000 };
  for (int b = first_band; b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    for (int s = 0; s < band->steps.count; s++) {
      const stk_step *step = band->steps.items[s];
      if (!stk_band_runs_whole(band) || step->kind == STK_STEP_EVALUATE ||
          step->kind == STK_STEP_INVOKE || step->kind == STK_STEP_PIPELINE ||
          (step->cycles > MOST_CYCLES && !x86_is_tiny(step)))
        return false;
      for (int r = 0; stk_step_has_plans(step) && r < step->node->regions.count; r++)
        if (!fit_in_function(step->call->plans[r], 0)) return false;
    }
  }
  return true;
}

static void generate_blocks(generator *g, const stk_plan *plan, int first_band) {
  for (int b = first_band; b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    for (int s = 0; s < band->steps.count; s++) {
      stk_step *step = band->steps.items[s];
      for (int r = 0; stk_step_has_plans(step) && r < step->node->regions.count; r++)
        generate_blocks(g, step->call->plans[r], 0);
      if (step->kind != STK_STEP_LOOP || x86_is_tiny(step) ||
          !generate(g, band, (entry){step, .kind = BLOCK_CODE}))
        continue;
      const entry *e = &g->entries.items[g->entries.count - 1];
      STK_PUSH(g->assembler.arena, g->blocks, (x86_block){step, e->blocked, e->position});
    }
  }
}

static bool generate_while(generator *g, stk_step *step) {
  const stk_plan *condition = step->call->plans[0], *body = step->call->plans[1];
  if (!fit_in_function(condition, 0) || !fit_in_function(body, body->hoisted_bands)) return false;
  const generator before = *g;
  g->blocks.count = 0;
  generate_blocks(g, condition, 0);
  generate_blocks(g, body, body->hoisted_bands);
  if (generate(g, NULL, (entry){step, .kind = WHILE_CODE})) return true;
  g->entries.count = before.entries.count;
  g->assembler.code.count = before.assembler.code.count;
  g->assembler.constant_uses.count = before.assembler.constant_uses.count;
  return false;
}

static void visit_bands(generator *g, const stk_plan *plan, int end, bool repeats);

static void visit_step(generator *g, const stk_band *band, stk_step *step, bool repeats) {
  enum { WORTHWHILE_CYCLES = 1000 };
  bool whole = step->kind == STK_STEP_WHILE && generate_while(g, step);
  for (int r = 0; stk_step_has_plans(step) && r < step->node->regions.count; r++) {
    const stk_plan *inner = step->call->plans[r];
    visit_bands(g, inner, whole ? inner->hoisted_bands : inner->bands.count,
                repeats || (step->kind != STK_STEP_CASE && !whole));
  }
  if (repeats && stk_band_runs_whole(band) && x86_is_tiny(step) &&
      generate(g, band, (entry){step, .kind = STEP_CODE}))
    return;
  if (step->kind == STK_STEP_LOOP && (repeats || step->cycles >= WORTHWHILE_CYCLES))
    generate(g, band, (entry){step, .kind = BLOCK_CODE});
}

static void visit_bands(generator *g, const stk_plan *plan, int end, bool repeats) {
  for (int b = 0; b < end; b++) {
    const stk_band *band = &plan->bands.items[b];
    for (int s = 0; s < band->steps.count; s++) visit_step(g, band, band->steps.items[s], repeats);
  }
}

void stk_add_machine_code(const stk_codegen *codegen, stk_program *program) {
  if (codegen->kernels->isa < STK_ISA_AVX2) return;
  generator g = {codegen, {.arena = codegen->arena}, {0}, {0}};
  visit_bands(&g, program->plan, program->plan->bands.count, false);
  if (g.entries.count == 0) return;
  x86_finish(&g.assembler);
  program->code = stk_publish_code(g.assembler.code.items, (size_t)g.assembler.code.count);
  if (!program->code) return;
  program->code_bytes = (size_t)g.assembler.code.count;
  for (entry *e = g.entries.items; e != STK_END(g.entries); e++) {
    void *code = program->code + e->position;
    if (e->kind == BLOCK_CODE) {
      *e->step->loop = e->blocked;
      e->step->loop->code = (stk_block_code)code;
    } else if (e->kind == STEP_CODE) {
      e->step->code = (stk_step_code)code;
    } else {
      e->step->call->code = (stk_while_code)code;
    }
  }
}

void stk_free_machine_code(stk_program *program) {
  stk_withdraw_code(program->code, program->code_bytes);
}
