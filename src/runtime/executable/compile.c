/* From bytecode and options to an executable. */
#include <unistd.h>

#include "base/memory.h"
#include "base/trace.h"
#include "base/util.h"
#include "compiler/graph/float_behaviour.h"
#include "explain/explain.h"
#include "ir/lost_updates.h"
#include "ir/read.h"
#include "runtime/executable/compile_gate.h"
#include "runtime/executable/parts.h"

/* The values of STK_OPTION_PROGRESS_BAR. */
enum { BAR_AUTO, BAR_TRUE, BAR_FALSE };

typedef enum { READING, REWRITING, PLANNING, STORING, DONE } stage;

typedef struct {
  bool shown, shown_if_slow;
  int64_t start_ns;
} progress_bar;

static progress_bar start_bar(const stk_executable *self) {
  enum { SLOW_BYTES = 1 << 22 };
  int64_t mode = stk_option_int(self->config, STK_OPTION_PROGRESS_BAR);
  bool automatic = mode == BAR_AUTO && isatty(STDERR_FILENO);
  return (progress_bar){mode == BAR_TRUE || (automatic && self->bytecode.size > SLOW_BYTES),
                        automatic, stk_now_ns()};
}

static void advance(progress_bar *bar, const char *name, stage reached) {
  enum { SLOW_NS = 250000000, CELLS = 5 };
  static const char *const stages[] = {"reading", "rewriting", "planning", "storing", "done"};
  int64_t elapsed = stk_now_ns() - bar->start_ns;
  bar->shown |= bar->shown_if_slow && elapsed > SLOW_NS;
  if (bar->shown)
    fprintf(stderr, "\rCompiling [%-*.*s] %-9s %.3f s %s", CELLS * DONE, CELLS * (int)reached,
            "####################", stages[reached], (double)elapsed / 1e9, name);
}

/* Replicas share one program, so it is cut for the one with the fewest tiles. */
static stk_status count_tiles(const stk_executable *self, int *out) {
  stk_share shares[STK_MAX_UNITS];
  *out = stk_pool_tiles(stk_device_pool(self->device));
  if (!self->replication.replicas) return STK_OK;
  STK_TRY(stk_replica_shares(self->device, self->replication.replicas, shares));
  for (int i = 0; i < self->replication.replicas; i++)
    *out = (int)stk_min(*out, stk_pool_tiles(shares[i].pool));
  return STK_OK;
}

static stk_status complete_options(const stk_executable *self, stk_compile_options *options) {
  const stk_config *config = options->config = self->config;
  if (!options->tiles) options->tiles = (int)stk_option_int(config, STK_OPTION_TILES);
  if (!options->tiles) STK_TRY(count_tiles(self, &options->tiles));
  options->reference |= stk_option_on(config, STK_OPTION_REFERENCE);
  options->print_plan |= stk_option_on(config, STK_OPTION_PRINT_PLAN);
  if (stk_option_int(config, STK_OPTION_CYCLE_COUNT) >= options->tiles)
    return stk_fail(STK_INVALID_ARGUMENT, "log_cycle_count must name a tile from 0 to %d",
                    options->tiles - 1);
  return STK_OK;
}

/* Takes *given over, or else reads the bytecode. */
static stk_status run_stages(stk_executable *self, stk_graph **given, stk_compile_options options,
                             progress_bar *bar) {
  stk_graph *graph = *given;
  *given = NULL;
  advance(bar, "", READING);
  if (!graph) STK_TRY(stk_read_stablehlo(self->bytecode, &graph));
  advance(bar, graph->name, REWRITING);
  stk_status status = stk_find_replication(graph->main, &self->replication);
  if (!status && self->replication.replicas > 1) status = stk_check_no_update_is_lost(graph->main);
  if (!status) status = complete_options(self, &options);
  if (!status) status = stk_apply_float_behaviour(graph, self->config);
  if (status) {
    stk_graph_destroy(graph);
    return status;
  }
  advance(bar, graph->name, PLANNING);
  STK_TRY(stk_compile(graph, &options, &self->program));
  STK_TRY(stk_check_on_model(self->program, self->config, &self->modelled_cycles));
  advance(bar, graph->name, STORING);
  STK_TRY(stk_executable_store(self));
  advance(bar, graph->name, DONE);
  return STK_OK;
}

static stk_status build(stk_executable *self, stk_graph **graph, stk_bytes bytecode,
                        stk_compile_options options) {
  STK_TRY(stk_config_copy(options.config ? options.config : stk_applied_config(), &self->config));
  unsigned char *copy = stk_malloc(bytecode.size);
  if (!copy) return stk_out_of_memory();
  if (bytecode.size) memcpy(copy, bytecode.data, bytecode.size);
  self->bytecode = (stk_bytes){copy, bytecode.size};
  stk_compile_gate_enter(self->config);
  progress_bar bar = start_bar(self);
  stk_status status = run_stages(self, graph, options, &bar);
  if (bar.shown) fputc('\n', stderr);
  stk_compile_gate_leave();
  return status;
}

static stk_status create(stk_device *device, stk_graph **graph, stk_bytes bytecode,
                         stk_compile_options options, stk_executable **out) {
  *out = NULL;
  int device_count = 0;
  STK_TRY(stk_device_count(&device_count)); /* which reports bad flags */
  stk_executable *self = stk_calloc(1, sizeof *self);
  if (!self) return stk_out_of_memory();
  self->device = device;
  int64_t start_ns = stk_trace_begin();
  stk_status status = build(self, graph, bytecode, options);
  stk_trace_named(STK_SITE_COMPILE, "compile", "", start_ns, 0);
  if (status)
    stk_executable_destroy(self);
  else
    *out = self;
  return status;
}

stk_status stk_executable_compile_graph(stk_device *device, stk_graph *graph, stk_bytes bytecode,
                                        stk_compile_options options, stk_executable **out) {
  stk_status status = create(device, &graph, bytecode, options, out);
  stk_graph_destroy(graph);
  return status;
}

stk_status stk_executable_compile(stk_device *device, stk_bytes bytecode,
                                  stk_compile_options options, stk_executable **out) {
  return stk_executable_compile_graph(device, NULL, bytecode, options, out);
}

void stk_executable_destroy(stk_executable *executable) {
  if (!executable) return;
  stk_program_destroy(executable->program);
  stk_config_destroy(executable->config);
  stk_free((void *)executable->bytecode.data);
  stk_free(executable);
}

const stk_program *stk_executable_program(const stk_executable *executable) {
  return executable->program;
}
