#include "runtime/profile/sites.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/trace.h"
#include "ir/cost.h"
#include "plan/print.h"
#include "runtime/profile/causes.h"

typedef struct {
  char text[256];
} label;

static __attribute__((format(printf, 2, 3))) void append(label *to, const char *format, ...) {
  size_t used = strlen(to->text);
  va_list args;
  va_start(args, format);
  vsnprintf(to->text + used, sizeof to->text - used, format, args);
  va_end(args);
}

static int64_t loop_size(const stk_loop *loop) {
  int64_t size = 1;
  for (int d = 0; d < loop->rank; d++) size *= loop->dims[d];
  return size;
}

/* Names each kind of op once, and returns the FLOPs. */
static int64_t describe_loop(const stk_loop *loop, label *name) {
  for (int d = 0; d < loop->rank; d++) append(name, "%s%" PRId64, d ? "x" : " ", loop->dims[d]);
  bool named[2][STK_OP_COUNT] = {0};
  int64_t ops = 0;
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    bool folds = instr->kind == STK_FOLD;
    if (!folds && instr->kind != STK_APPLY) continue;
    if (!named[folds][instr->op])
      append(name, " %s%s", folds ? "reduce_" : "", stk_ops[instr->op].name);
    named[folds][instr->op] = true;
    ops++;
  }
  if (!ops) append(name, " copy");
  return ops * loop_size(loop);
}

static int64_t describe_product(const stk_step *step, label *name) {
  const stk_axes *axes = step->product->axes;
  if (step->node && step->node->op == STK_OP_CONVOLUTION) *name = (label){"convolution"};
  append(name, " ");
  if (axes[STK_BATCH].size > 1) append(name, "%" PRId64 " of ", axes[STK_BATCH].size);
  append(name, "%" PRId64 "x%" PRId64 "x%" PRId64, axes[STK_ROWS].size, axes[STK_DEPTH].size,
         axes[STK_COLS].size);
  return 2 * axes[STK_BATCH].size * axes[STK_ROWS].size * axes[STK_DEPTH].size *
         axes[STK_COLS].size;
}

/* It counts the multiplications that it does, not those that it saves. */
static int64_t describe_winograd(const stk_winograd_step *w, label *name) {
  *name = (label){""};
  append(name, "convolution%s by Winograd %" PRId64 "x%" PRId64 "x%" PRId64,
         w->gradient ? " gradient" : "", w->grid[0] * w->output.height * w->output.width,
         w->input.channels, w->output.channels);
  return stk_product(w->grid, 3) * w->input.channels * w->output.channels * 2 * STK_WINOGRAD_TERMS;
}

static int64_t describe_node(const stk_node *node, label *name) {
  stk_bytes target = stk_node_bytes(node, STK_ATTR_CALL_TARGET_NAME);
  append(name, " %s", target.size ? (const char *)target.data : stk_ops[node->op].name);
  stk_region alone = {.nodes = {(stk_node **)&node, 1, 1}};
  double flops = stk_count_flops(&alone);
  return flops < 1e18 ? (int64_t)flops : 0;
}

/* What it reads and writes outside the tiles' own chunks. */
static int64_t bytes_moved(const stk_step *step) {
  int64_t most = INT64_MAX, bytes = 0;
  if (step->kind == STK_STEP_LOOP) most = loop_size(&step->loop->loop);
  if (step->kind == STK_STEP_GATHER || step->kind == STK_STEP_SCATTER)
    most = step->indexed->boxes->elements;
  if (stk_step_has_plans(step) || step->kind == STK_STEP_LEND ||
      (step->kind == STK_STEP_INVOKE && step->call->borrows))
    return 0;
  for (int u = 0; u < step->uses.count; u++) {
    const stk_use *use = &step->uses.items[u];
    if (use->buffer->place.home != STK_IN_TILE)
      bytes += (use->reads + use->writes) * stk_min(most, use->buffer->elements) *
               (int64_t)stk_dtype_size(use->buffer->dtype);
  }
  return bytes;
}

static bool runs_plans(const stk_step *step) {
  return stk_step_has_plans(step) && !step->call->code;
}

/* The end of a long path says more than its start. */
static void set_source(stk_site_info *site, const stk_node *node) {
  const char *place = node && node->location ? node->location : "";
  size_t size = strlen(place), room = sizeof site->detail;
  stk_copy_printable(site->detail, room, size < room ? place : place + size - (room - 1));
}

static void describe_step(const stk_step *step, stk_site_info *site) {
  label name = {""};
  append(&name, "%s", stk_step_name(step));
  if (step->kind == STK_STEP_LOOP) site->flops = describe_loop(&step->loop->loop, &name);
  if (step->kind == STK_STEP_PRODUCT) site->flops = describe_product(step, &name);
  if (step->kind == STK_STEP_WINOGRAD) site->flops = describe_winograd(step->winograd, &name);
  if (step->kind == STK_STEP_EVALUATE || step->kind == STK_STEP_INVOKE)
    site->flops = describe_node(step->node, &name);
  site->amount = stk_find_slow_cause(step, name.text, sizeof name.text);
  site->kind = runs_plans(step) ? STK_SITE_CONTROL : STK_SITE_STEP;
  site->bytes = bytes_moved(step);
  stk_copy_printable(site->name, sizeof site->name, name.text);
  set_source(site, step->node);
}

/* For each band, the bytes of the workspace that hold something. NULL if memory ran out. */
static int64_t *live_bytes_by_band(const stk_plan *plan) {
  int64_t *live = stk_calloc((size_t)plan->bands.count + 1, sizeof *live);
  int *ends = live ? stk_calloc((size_t)plan->buffers.count, sizeof *ends) : NULL;
  for (int b = 0; ends && b < plan->bands.count; b++) {
    const stk_steps *steps = &plan->bands.items[b].steps;
    for (int s = 0; s < steps->count; s++) {
      for (int u = 0; u < steps->items[s]->uses.count; u++) {
        const stk_buffer *buffer = steps->items[s]->uses.items[u].buffer;
        if (buffer->place.home != STK_IN_WORKSPACE) continue;
        live[ends[buffer->id] ? ends[buffer->id] : b] += stk_buffer_bytes(buffer);
        ends[buffer->id] = b + 1;
        live[b + 1] -= stk_buffer_bytes(buffer);
      }
    }
  }
  for (int b = 1; ends && b < plan->bands.count; b++) live[b] += live[b - 1];
  stk_free(ends);
  return live;
}

typedef struct {
  int program, pass;
  int64_t outer_bytes; /* held by the plans around this one */
} surroundings;

static void make_band_sites(const stk_band *band, bool starts_pass, int64_t live_bytes,
                            surroundings *around) {
  int count = band->steps.count + (band->accumulators.count > 0);
  stk_site_info *sites = stk_calloc((size_t)count + 2, sizeof *sites);
  if (!sites) return;
  sites[0] = (stk_site_info){.kind = STK_SITE_PASS, .parent = around->program};
  stk_site_info *steps = sites + 1;
  for (int s = 0; s < band->steps.count; s++) describe_step(band->steps.items[s], &steps[s]);
  steps[band->steps.count] = (stk_site_info){.kind = STK_SITE_STEP, .name = "add tiles' totals"};
  for (int s = 0; s < count; s++) {
    steps[s].live_bytes = live_bytes;
    steps[s].peak = s < band->steps.count || stk_has_many_totals(band) ? band->parts : 1;
  }
  stk_site first = stk_trace_new_sites(steps - starts_pass, count + starts_pass);
  stk_free(sites);
  if (starts_pass) around->pass = stk_site_index(first);
  if (!first) return;
  first += starts_pass;
  for (int s = 0; s < count; s++) {
    stk_site_info *site = stk_trace_find(first + s);
    if (site) site->parent = around->pass;
  }
  __atomic_store_n((uint64_t *)&band->site, first, __ATOMIC_RELEASE);
}

static void make_plan_sites(const stk_plan *plan, surroundings around) {
  int64_t *live = live_bytes_by_band(plan);
  for (int b = 0; live && b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    bool nests = band->steps.count == 1 && runs_plans(band->steps.items[0]);
    const stk_step *nest = nests ? band->steps.items[0] : NULL;
    int64_t held = around.outer_bytes + live[b];
    make_band_sites(band, b == 0 || b == plan->hoisted_bands, nests ? held : held + band->bytes,
                    &around);
    for (int r = 0; nests && r < nest->node->regions.count; r++)
      if (nest->call->plans[r])
        make_plan_sites(nest->call->plans[r], (surroundings){around.program, 0, held});
  }
  stk_free(live);
}

static int64_t signature_bytes(const stk_graph *graph) {
  int64_t bytes = 0;
  for (int i = 0; i < graph->main->params.count; i++)
    bytes += stk_shape_bytes(graph->main->params.items[i]->shape);
  for (int i = 0; i < graph->main->results.count; i++)
    if (!graph->result_donors || graph->result_donors[i] < 0)
      bytes += stk_shape_bytes(graph->main->results.items[i]->shape);
  return bytes;
}

void stk_make_sites(const stk_program *program) {
  stk_site_info info = {.kind = STK_SITE_PROGRAM,
                        .bytes = stk_program_workspace_bytes(program),
                        .live_bytes = signature_bytes(program->graph)};
  stk_copy_printable(info.name, sizeof info.name, program->graph->name);
  uint64_t *slot = (uint64_t *)&program->site;
  stk_site before = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  if (stk_trace_find(before)) return;
  stk_site site = stk_trace_new_sites(&info, 1);
  /* Of the threads that start it at once, the one that sets its site describes the steps. */
  if (site &&
      __atomic_compare_exchange_n(slot, &before, site, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) &&
      program->plan)
    make_plan_sites(program->plan, (surroundings){stk_site_index(site), 0, info.live_bytes});
}
