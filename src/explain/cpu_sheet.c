/* The report on this machine, from the plan that would run. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "explain/model.h"
#include "ir/parallel/pipeline.h"
#include "plan/print.h"

enum { LEAST_BYTES = 4096, LEAST_STATE_BYTES = 65536, BYTES_A_CYCLE = 16, NAMED_OPS = 8 };

static const stk_pattern evaluated = {
    "reference_evaluator",
    "This op runs by itself on the reference evaluator, outside all fusions.",
    "Use a common type such as float32, or another op, or take it out of the step."};
static const stk_pattern one_at_a_time = {
    "scalar_math", "This op has no vector kernel for its type, and works an element at a time.",
    "Use float32, or ops that have a vector kernel, such as exp, log and tanh."};
static const stk_pattern undonated = {
    "undonated_argument", "A result has the shape of this argument, but takes memory of its own.",
    "If the result replaces the argument, donate that, with donate_argnums."};

typedef struct {
  const stk_step *step;
  const stk_band *band;
  int band_number;
  double cycles; /* on one tile, over all its runs */
} placed_step;

typedef struct {
  const stk_buffer *buffer;
  const stk_step *first_step;
  int order;
} used_buffer;

typedef struct {
  stk_arena *arena;
  STK_LIST(placed_step) steps;
  STK_LIST(used_buffer) buffers;
  int bands;
} survey;

static double bytes_used(const stk_step *step) {
  double bytes = 0;
  for (int u = 0; u < step->uses.count; u++)
    bytes += (double)stk_buffer_bytes(step->uses.items[u].buffer);
  return bytes;
}

/* The evaluator takes some cycles for every byte. */
static double step_cycles(const stk_step *step) {
  return stk_step_is_call(step) ? 4 * bytes_used(step) : (double)step->cycles;
}

static void survey_plan(survey *s, const stk_plan *plan, double outer_runs, double runs);

static void survey_call(survey *s, const stk_step *step, double runs) {
  double trips = step->kind == STK_STEP_CASE ? 1.0 / step->node->regions.count : 1;
  if (step->kind == STK_STEP_WHILE && step->call->trips >= 0) trips = (double)step->call->trips;
  if (step->kind == STK_STEP_PIPELINE) trips = step->call->pipeline->micro_batches;
  for (int r = 0; r < step->node->regions.count; r++)
    survey_plan(s, step->call->plans[r], runs, fmin(1e30, runs * trips));
}

static void survey_plan(survey *s, const stk_plan *plan, double outer_runs, double runs) {
  bool *seen = STK_NEW(s->arena, bool, plan->buffers.count);
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    int number = s->bands++;
    double band_runs = b < plan->hoisted_bands ? outer_runs : runs;
    for (int i = 0; i < band->steps.count; i++) {
      const stk_step *step = band->steps.items[i];
      if (stk_step_has_plans(step))
        survey_call(s, step, band_runs);
      else
        STK_PUSH(s->arena, s->steps,
                 (placed_step){step, band, number, band_runs * step_cycles(step)});
      for (int u = 0; u < step->uses.count; u++) {
        const stk_buffer *buffer = step->uses.items[u].buffer;
        if (!seen[buffer->id] && stk_buffer_bytes(buffer))
          STK_PUSH(s->arena, s->buffers, (used_buffer){buffer, step, s->buffers.count});
        seen[buffer->id] = true;
      }
    }
  }
}

static const char *source_of(const stk_step *step) {
  return step->node ? step->node->location : NULL;
}

static const char *ops_of(stk_arena *arena, const stk_step *step) {
  if (step->kind != STK_STEP_LOOP) return step->node ? stk_ops[step->node->op].name : NULL;
  const stk_loop *loop = &step->loop->loop;
  const char *names = NULL;
  for (int i = 0, count = 0; i < loop->instrs.count && count <= NAMED_OPS; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->kind != STK_APPLY && instr->kind != STK_FOLD) continue;
    if (count++ == NAMED_OPS) return stk_arena_format(arena, "%s ...", names);
    names = stk_arena_format(arena, "%s%s%s%s", names ? names : "", names ? " " : "",
                             instr->kind == STK_FOLD ? "reduce_" : "", stk_ops[instr->op].name);
  }
  return names ? names : "copy";
}

static const char *layout_of(stk_arena *arena, const stk_step *step) {
  if (step->kind == STK_STEP_LOOP)
    return stk_arena_format(arena, "%" PRId64 " elements in blocks of %" PRId64 "x%" PRId64,
                            stk_loop_elements(&step->loop->loop), step->loop->block_rows,
                            step->loop->block_cols);
  if (step->kind == STK_STEP_WINOGRAD)
    return stk_arena_format(arena, "%" PRId64 " patches in blocks of %" PRId64,
                            stk_product(step->winograd->grid, 3), step->winograd->block_patches);
  if (step->kind != STK_STEP_PRODUCT) return NULL;
  const stk_axes *axes = step->product->axes;
  return stk_arena_format(arena, "%" PRId64 "x%" PRId64 "x%" PRId64 ", right operand %s",
                          axes[STK_BATCH].size * axes[STK_ROWS].size, axes[STK_DEPTH].size,
                          axes[STK_COLS].size, stk_rhs_form_name(step->product->form));
}

static void check_step(const placed_step *placed, stk_advice *advice) {
  const stk_step *step = placed->step;
  if (bytes_used(step) < LEAST_BYTES) return;
  if (step->kind == STK_STEP_EVALUATE && step->node->op != STK_OP_CUSTOM_CALL)
    stk_advise(advice, &evaluated, step->node, stk_ops[step->node->op].name, placed->cycles);
  for (int i = 0; step->kind == STK_STEP_LOOP && i < step->loop->loop.instrs.count; i++) {
    const stk_instr *instr = &step->loop->loop.instrs.items[i];
    if (instr->kind != STK_APPLY || stk_instr_cost(instr) < STK_ONE_AT_A_TIME) continue;
    stk_advise(advice, &one_at_a_time, step->node,
               stk_arena_format(advice->arena, "%s of %s", stk_ops[instr->op].name,
                                stk_dtype_name(instr->dtype)),
               placed->cycles);
    return;
  }
}

static void check_donation(const stk_graph *graph, stk_advice *advice) {
  const stk_region *main = graph->main;
  bool *taken = STK_NEW(advice->arena, bool, main->params.count);
  for (int r = 0; graph->result_donors && r < main->results.count; r++)
    if (graph->result_donors[r] >= 0) taken[graph->result_donors[r]] = true;
  for (int r = 0; r < main->results.count; r++) {
    const stk_value *result = main->results.items[r];
    int64_t bytes = stk_shape_bytes(result->shape);
    if (bytes < LEAST_STATE_BYTES || (graph->result_donors && graph->result_donors[r] >= 0))
      continue;
    for (int p = 0; p < main->params.count; p++) {
      if (taken[p] || !stk_shape_equal(main->params.items[p]->shape, result->shape)) continue;
      taken[p] = true;
      stk_advise(advice, &undonated, result->node,
                 stk_arena_format(advice->arena, "%s, argument %d",
                                  stk_shape_format(result->shape).text, p),
                 (double)bytes / BYTES_A_CYCLE);
      break;
    }
  }
}

static double bytes_of(stk_value *const *values, int count) {
  double bytes = 0;
  for (int i = 0; i < count; i++) bytes += (double)stk_shape_bytes(values[i]->shape);
  return bytes;
}

static void write_fusions(const survey *s, stk_sheet *sheet) {
  stk_sheet_begin(sheet, "fusions", "Fusions: the steps of a band run together, a chunk at a time",
                  STK_TABLE);
  for (int i = 0; i < s->steps.count; i++) {
    const placed_step *placed = &s->steps.items[i];
    stk_sheet_row(sheet);
    stk_sheet_count(sheet, "band", placed->band_number);
    stk_sheet_count(sheet, "tiles", placed->band->parts);
    stk_sheet_count(sheet, "estimated_cycles", placed->cycles);
    stk_sheet_text(sheet, "step", stk_step_name(placed->step));
    stk_sheet_text(sheet, "ops", ops_of(s->arena, placed->step));
    stk_sheet_text(sheet, "layout", layout_of(s->arena, placed->step));
    stk_sheet_text(sheet, "source", source_of(placed->step));
  }
}

static int by_size(const void *left, const void *right) {
  const used_buffer *a = left, *b = right;
  int64_t more = stk_buffer_bytes(b->buffer) - stk_buffer_bytes(a->buffer);
  return more == 0 ? a->order - b->order : more > 0 ? 1 : -1;
}

static void write_buffers(const survey *s, stk_sheet *sheet) {
  if (s->buffers.count)
    qsort(s->buffers.items, (size_t)s->buffers.count, sizeof(used_buffer), by_size);
  stk_sheet_begin(sheet, "buffers", "Buffers, largest first: those in the cache never exist whole",
                  STK_TABLE);
  for (int i = 0; i < s->buffers.count; i++) {
    const stk_buffer *buffer = s->buffers.items[i].buffer;
    stk_sheet_row(sheet);
    stk_sheet_count(sheet, "bytes", (double)stk_buffer_bytes(buffer));
    stk_sheet_text(sheet, "dtype", stk_dtype_name(buffer->dtype));
    stk_sheet_text(sheet, "home", stk_home_name(buffer->place.home));
    stk_sheet_count(sheet, "offset", (double)buffer->place.offset);
    stk_sheet_text(sheet, "source", source_of(s->buffers.items[i].first_step));
  }
}

void stk_write_cpu(const stk_program *program, int tiles, stk_sheet *sheet) {
  const stk_region *main = program->graph->main;
  survey s = {.arena = sheet->arena};
  stk_advice advice = {.arena = sheet->arena};
  survey_plan(&s, program->plan, 1, 1);
  for (int i = 0; i < s.steps.count; i++) check_step(&s.steps.items[i], &advice);
  check_donation(program->graph, &advice);
  stk_sheet_text(sheet, "kernels", program->kernels->name);
  stk_sheet_count(sheet, "tiles", tiles);
  stk_sheet_begin(sheet, "memory", "Memory", STK_ONE_RECORD);
  stk_sheet_count(sheet, "argument_bytes", bytes_of(main->params.items, main->params.count));
  stk_sheet_count(sheet, "result_bytes", bytes_of(main->results.items, main->results.count));
  stk_sheet_count(sheet, "workspace_bytes", (double)program->plan->workspace_bytes);
  stk_write_advice(&advice, sheet);
  write_fusions(&s, sheet);
  write_buffers(&s, sheet);
}
