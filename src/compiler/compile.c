#include "compiler/compile.h"

#include <string.h>

#include "base/util.h"
#include "codegen/machine_code.h"
#include "compiler/passes.h"
#include "plan/print.h"
#include "plan/verify.h"
#include "platform/cores.h"

static bool *no_buffer_read(stk_draft *draft) {
  return STK_NEW(draft->arena, bool, draft->plan->buffers.count);
}

static void merge_loops(stk_draft *draft) {
  stk_plan *plan = draft->plan;
  for (int b = 0; b < plan->bands.count; b++) stk_merge_loops(draft, &plan->bands.items[b]);
  bool *read = no_buffer_read(draft);
  for (int b = plan->bands.count - 1; b >= 0; b--)
    stk_drop_dead_steps(draft, &plan->bands.items[b].steps, read);
}

static void block_steps(stk_draft *draft) {
  for (int b = 0; b < draft->plan->bands.count; b++) {
    const stk_band *band = &draft->plan->bands.items[b];
    for (int i = 0; i < band->steps.count; i++) {
      stk_step *step = band->steps.items[i];
      if (step->kind == STK_STEP_LOOP) stk_block_loop(draft->arena, band, step);
      if (step->kind == STK_STEP_PRODUCT) stk_block_product_step(draft, band, step);
    }
  }
}

static void plan_memory(stk_draft *draft) {
  stk_plan_memory(draft);
  for (int b = 0; b < draft->plan->bands.count; b++) {
    const stk_steps *steps = &draft->plan->bands.items[b].steps;
    for (int i = 0; i < steps->count; i++)
      if (steps->items[i]->kind == STK_STEP_LOOP)
        stk_guard_overwrites(draft->arena, steps->items[i]);
  }
}

static void prune(stk_draft *draft) {
  stk_drop_dead_steps(draft, &draft->steps, no_buffer_read(draft));
}

static void recompute(stk_draft *draft) {
  if (!stk_compiler_option(draft->compiler, STK_OPTION_RECOMPUTE)) return;
  stk_recompute(draft);
  prune(draft);
}

static void hoist(stk_draft *draft) {
  if (draft->signature.repeats) stk_hoist_invariants(draft);
}

static const struct {
  const char *name; /* one of the choices of compiler.print_plan_after */
  void (*run)(stk_draft *draft);
} passes[] = {
    {"lower", stk_lower},
    {"prune", prune},
    {"plan_products", stk_plan_products},
    {"recompute", recompute},
    {"fuse_addends", stk_fuse_addends},
    {"elide_copies", stk_elide_copies},
    {"hoist", hoist},
    {"form_bands", stk_form_bands},
    {"merge_loops", merge_loops},
    {"order_bands", stk_order_bands},
    {"place_results", stk_place_results},
    {"block_steps", block_steps},
    {"plan_memory", plan_memory},
};

static void review(const stk_draft *draft, const char *pass, bool last) {
  const stk_compiler *compiler = draft->compiler;
  const stk_config *config = compiler->options.config;
  if (config && strcmp(stk_option_text(config, STK_OPTION_PRINT_PLAN_AFTER), pass) == 0) {
    fprintf(stderr, "%s after %s:\n", compiler->graph->name, pass);
    stk_print_draft(draft->plan, &draft->steps, stderr);
  }
  if (!*compiler->fault && stk_compiler_option(compiler, STK_OPTION_VERIFY_PLAN))
    *compiler->fault = stk_annotate(stk_verify_plan(draft->arena, draft->plan, &draft->steps, last),
                                    "the plan is faulty after the pass %s", pass);
}

stk_plan *stk_make_plan(const stk_compiler *compiler, stk_signature signature) {
  stk_draft draft = {.compiler = compiler,
                     .arena = compiler->arena,
                     .signature = signature,
                     .plan = STK_NEW(compiler->arena, stk_plan, 1)};
  for (size_t i = 0; i < STK_COUNT_OF(passes); i++) {
    passes[i].run(&draft);
    review(&draft, passes[i].name, i + 1 == STK_COUNT_OF(passes));
  }
  return draft.plan;
}

typedef struct {
  stk_compiler compiler;
  stk_program *program;
} compilation;

static stk_status compile(void *context) {
  compilation *job = context;
  stk_graph *graph = job->compiler.graph;
  job->program = STK_NEW(&graph->arena, stk_program, 1);
  *job->program = (stk_program){.graph = graph, .kernels = job->compiler.kernels};
  if (job->compiler.options.reference) return STK_OK;
  stk_region *simplified = NULL;
  STK_TRY(stk_simplify(&job->compiler, graph->main, &simplified));
  job->program->simplified = simplified;
  stk_signature signature = {.region = simplified, .donors = graph->result_donors};
  job->program->plan = stk_make_plan(&job->compiler, signature);
  const stk_codegen codegen = {&graph->arena, job->compiler.kernels,
                               stk_compiler_option(&job->compiler, STK_OPTION_FAST_MATH),
                               stk_compiler_option(&job->compiler, STK_OPTION_OUTLINING)};
  if (stk_compiler_option(&job->compiler, STK_OPTION_MACHINE_CODE) && !*job->compiler.fault)
    stk_add_machine_code(&codegen, job->program);
  if (job->compiler.options.print_plan) stk_print_program(job->program, stderr);
  return STK_OK;
}

static stk_status choose_kernels(const stk_config *config, const stk_kernels **out) {
  const char *name = config ? stk_option_text(config, STK_OPTION_KERNELS) : "";
  for (int i = 0; (*out = stk_supported_kernels(i)); i++)
    if (!*name || strcmp(name, (*out)->name) == 0) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "the option 'kernels' must name kernels that this CPU can run, such as '%s'",
                  stk_supported_kernels(0)->name);
}

static stk_machine describe_machine(const stk_compile_options *options) {
  int64_t given = options->config ? stk_option_int(options->config, STK_OPTION_CACHE_BYTES) : 0;
  return (stk_machine){options->tiles, given ? given : stk_cache_bytes()};
}

stk_status stk_compile(stk_graph *graph, const stk_compile_options *options, stk_program **out) {
  stk_status fault = STK_OK;
  compilation job = {
      {graph, &graph->arena, options->kernels, *options, describe_machine(options), &fault}, NULL};
  stk_status status =
      options->kernels ? STK_OK : choose_kernels(options->config, &job.compiler.kernels);
  if (!status && options->tiles < 1)
    status = stk_fail(STK_INVALID_ARGUMENT, "cannot compile for %d tiles", options->tiles);
  if (!status) status = stk_arena_try(&graph->arena, compile, &job);
  if (status)
    stk_status_free(fault);
  else
    status = fault;
  if (status) stk_graph_destroy(graph);
  *out = status ? NULL : job.program;
  return status;
}

void stk_program_destroy(stk_program *program) {
  if (!program) return;
  stk_free_machine_code(program);
  stk_graph_destroy(program->graph);
}

const stk_graph *stk_program_graph(const stk_program *program) { return program->graph; }

int64_t stk_program_workspace_bytes(const stk_program *program) {
  return program->plan ? program->plan->workspace_bytes : 0;
}
