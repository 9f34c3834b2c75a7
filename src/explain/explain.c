#include "explain/explain.h"

#include <math.h>

#include "base/log.h"
#include "base/util.h"
#include "compiler/graph/float_behaviour.h"
#include "explain/model.h"
#include "ir/read.h"
#include "platform/cores.h"

typedef struct {
  const stk_program *program;
  stk_explain_request request;
  stk_flow flow; /* its chip has no name if the target is this machine */
  int tiles;
  double cycles;
  stk_simulation alone, together; /* on one tile, and on all */
} study;

static stk_status model(study *s) {
  s->flow.arena = &s->program->graph->arena;
  STK_TRY(stk_trace_flow(s->program, &s->flow));
  stk_choose_tilings(&s->flow);
  stk_fuse_flow(&s->flow);
  return STK_OK;
}

static void write_simulation(const study *s, stk_sheet *sheet) {
  const struct {
    const char *key, *name;
    double seconds;
  } shares[] = {
      {"estimated_work_percent", NULL, stk_simulated_seconds(s->alone) / s->tiles},
      {"estimated_splitting_percent", "the extra work of splitting",
       s->together.working - stk_simulated_seconds(s->alone) / s->tiles},
      {"estimated_idle_percent", "idle tiles", s->together.idle},
      {"estimated_memory_percent", "the memory's bandwidth", s->together.memory},
      {"estimated_handover_percent", "hand-overs", s->together.handovers},
  };
  double seconds = fmax(stk_simulated_seconds(s->together), 1e-9);
  stk_sheet_begin(sheet, "simulation", "Simulation", STK_ONE_RECORD);
  stk_sheet_count(sheet, "one_tile_microseconds", stk_simulated_seconds(s->alone) * 1e6);
  stk_sheet_count(sheet, "estimated_microseconds", seconds * 1e6);
  stk_sheet_ratio(sheet, "estimated_speed_up", stk_simulated_seconds(s->alone) / seconds);
  size_t worst = 1;
  for (size_t i = 0; i < STK_COUNT_OF(shares); i++) {
    stk_sheet_ratio(sheet, shares[i].key, 100 * shares[i].seconds / seconds);
    if (i > 1 && shares[i].seconds > shares[worst].seconds) worst = i;
  }
  stk_sheet_text(sheet, "bounded_by", shares[worst].name);
  stk_sheet_count(sheet, "assumed_handover_nanoseconds", STK_HANDOVER_NS);
  stk_sheet_count(sheet, "assumed_megabytes_per_second", (double)STK_TILE_MB_PER_S * s->tiles);
}

static void print_report(study *s) {
  stk_sheet sheet = {.arena = &s->program->graph->arena};
  stk_sheet_begin(&sheet, "program", "Program", STK_ONE_RECORD);
  stk_sheet_text(&sheet, "name", s->program->graph->name);
  stk_sheet_text(&sheet, "target", s->request.target);
  if (s->flow.chip.name)
    stk_write_chip(&s->flow, s->request.sweep_io_tiles, &sheet);
  else
    stk_write_cpu(s->program, s->tiles, &sheet);
  if (s->request.simulate) write_simulation(s, &sheet);
  if (s->request.text) stk_sheet_print_text(&sheet, s->request.text);
  if (s->request.json) stk_sheet_print_json(&sheet, s->request.json);
}

static stk_status explain(void *context) {
  study *s = context;
  if (s->flow.chip.name) STK_TRY(model(s));
  print_report(s);
  return STK_OK;
}

static stk_status choose_target(study *s) {
  stk_explain_request *request = &s->request;
  if (!request->target) request->target = stk_configured_chip(request->config);
  if (!request->target) request->target = "cpu";
  if (strcmp(request->target, "cpu") != 0)
    STK_TRY(stk_find_chip(request->target, request->config, &s->flow.chip));
  if (request->sweep_io_tiles && (!s->flow.chip.name || s->flow.chip.is_tpu))
    return stk_fail(STK_INVALID_ARGUMENT, "a sweep of I/O tiles needs the target ipu1 or ipu2");
  if (request->simulate && s->flow.chip.name)
    return stk_fail(STK_INVALID_ARGUMENT, "a simulation needs the target cpu");
  return STK_OK;
}

static int tiles_of_this_machine(const stk_config *config) {
  int64_t tiles = stk_option_int(config, STK_OPTION_TILES);
  if (!tiles) tiles = stk_usable_cores() - stk_option_int(config, STK_OPTION_IO_TILES);
  return (int)stk_clamp(tiles, 1, STK_MAX_TILES);
}

static stk_status compile(const study *s, stk_bytes bytecode, int tiles, stk_program **out) {
  const stk_config *config = s->request.config;
  stk_graph *graph = NULL;
  STK_TRY(stk_read_stablehlo(bytecode, &graph));
  stk_status status = s->flow.chip.name ? STK_OK : stk_apply_float_behaviour(graph, config);
  if (!status)
    return stk_compile(graph, &(stk_compile_options){.tiles = tiles, .config = config}, out);
  stk_graph_destroy(graph);
  return status;
}

static stk_status simulate(study *s, stk_bytes bytecode) {
  stk_program *alone = NULL;
  STK_TRY(compile(s, bytecode, 1, &alone));
  stk_status status = s->request.simulate(alone, 1, &s->alone);
  stk_program_destroy(alone);
  return status ? status : s->request.simulate(s->program, s->tiles, &s->together);
}

stk_status stk_explain(stk_bytes bytecode, const stk_explain_request *request) {
  study s = {.request = *request, .tiles = tiles_of_this_machine(request->config)};
  STK_TRY(choose_target(&s));
  if (stk_option_on(request->config, STK_OPTION_REFERENCE))
    stk_warn("compiler.reference has no effect on explain, which shows the compiled plan");
  stk_program *program = NULL;
  STK_TRY(compile(&s, bytecode, s.tiles, &program));
  s.program = program;
  stk_status status = request->simulate ? simulate(&s, bytecode) : STK_OK;
  if (!status) status = stk_arena_try(&program->graph->arena, explain, &s);
  stk_program_destroy(program);
  return status;
}

/* ---- The model device ---- */

static stk_status refuse(const study *s, const stk_estimate *e) {
  enum { NAMED_TENSORS = 5 };
  const stk_flow *flow = &s->flow;
  stk_arena *arena = flow->arena;
  stk_flow_tensors live = stk_live_at_peak(flow, e);
  const char *list = "";
  for (int i = 0; i < live.count && i < NAMED_TENSORS; i++) {
    const char *source = stk_tensor_source(live.items[i]);
    list = stk_arena_format(
        arena, "%s  %s bytes: %s%s%s\n", list, stk_format_count(arena, live.items[i]->bytes),
        stk_describe_tensor(arena, live.items[i]), source ? " at " : "", source ? source : "");
  }
  const char *place =
      flow->chip.is_tpu ? "its memory" : stk_arena_format(arena, "tile %d", e->peak_tile);
  return stk_fail(STK_RESOURCE_EXHAUSTED,
                  "%s does not fit the model of %s: %s would hold an estimated %s bytes, and has "
                  "%s. The largest live tensors are:\n%s%s",
                  s->program->graph->name, flow->chip.name, place,
                  stk_format_count(arena, e->peak_bytes),
                  stk_format_count(arena, flow->chip.tile_bytes), list, stk_memory_remedies(flow));
}

static void warn_of_floats(const study *s) {
  for (int i = 0; !s->flow.chip.is_tpu && i < s->flow.tensors.count; i++) {
    stk_dtype dtype = s->flow.tensors.items[i]->shape.dtype;
    stk_dtype_kind kind = stk_dtype_kind_of(dtype);
    if (kind != STK_KIND_FLOAT && kind != STK_KIND_COMPLEX) continue;
    if (dtype == STK_F32 || dtype == STK_F16) continue;
    stk_warn("%s uses %s, which %s does not have", s->program->graph->name, stk_dtype_name(dtype),
             s->flow.chip.name);
    return;
  }
}

static stk_status check(void *context) {
  study *s = context;
  const stk_chip *chip = &s->flow.chip;
  STK_TRY(model(s));
  if (s->request.text) print_report(s);
  stk_estimate e = stk_estimate_flow(&s->flow, chip->io_tiles);
  if (!e.fits) return refuse(s, &e);
  warn_of_floats(s);
  if (e.io_tiles && chip->io_proportion > 0 && e.stream_bytes > 0 && e.io_tile_bytes == 0)
    stk_warn(
        "%s: %d I/O tiles cannot hold its streams' estimated %s bytes, so the compute tiles do",
        s->program->graph->name, e.io_tiles, stk_format_count(s->flow.arena, e.stream_bytes));
  s->cycles = e.total;
  return STK_OK;
}

stk_status stk_check_on_model(stk_program *program, const stk_config *config, double *cycles) {
  *cycles = -1;
  study s = {.program = program, .request = {.target = stk_configured_chip(config)}};
  if (!s.request.target) return STK_OK;
  STK_TRY(stk_find_chip(s.request.target, config, &s.flow.chip));
  if (stk_option_on(config, STK_OPTION_MODEL_REPORT)) s.request.text = stderr;
  s.request.sweep_io_tiles = !s.flow.chip.is_tpu;
  STK_TRY(stk_arena_try(&program->graph->arena, check, &s));
  if (stk_option_on(config, STK_OPTION_USE_MODEL)) *cycles = s.cycles;
  return STK_OK;
}
