#include "plan/print.h"

#include <inttypes.h>

const char *stk_home_name(stk_home home) {
  static const char *const homes[] = {"memory", "cache", "argument", "result", "constant", "loan"};
  return homes[home];
}

const char *stk_rhs_form_name(stk_rhs_form form) {
  static const char *const forms[] = {"packed here", "packed before", "in place",
                                      "by lane",     "by row",        "by depth"};
  return forms[form];
}

static void print_dims(FILE *out, const int64_t *dims, int rank) {
  for (int d = 0; d < rank; d++) fprintf(out, "%s%" PRId64, d ? "x" : " ", dims[d]);
}

static void print_loop(FILE *out, const stk_loop *loop) {
  print_dims(out, loop->dims, loop->rank);
  for (int i = 0; i < loop->instrs.count; i++) {
    const stk_instr *instr = &loop->instrs.items[i];
    if (instr->kind == STK_APPLY || instr->kind == STK_FOLD)
      fprintf(out, " %s%s", instr->kind == STK_FOLD ? "reduce_" : "", stk_ops[instr->op].name);
  }
}

static void print_product(FILE *out, const stk_product_step *product) {
  static const char *const roles[] = {"batch", "rows", "cols", "depth"};
  for (stk_axis_role role = STK_BATCH; role <= STK_DEPTH; role++) {
    fprintf(out, " %s%s", roles[role], role == product->split ? "(split)" : "");
    print_dims(out, product->axes[role].dims, product->axes[role].rank);
  }
  if (product->row_groups > 1) fprintf(out, " in %" PRId64 " row groups", product->row_groups);
  if (product->group > 1) fprintf(out, " in groups of %" PRId64, product->group);
  fprintf(out, ", %s%s", stk_rhs_form_name(product->form), product->adds ? ", adding" : "");
}

static void print_winograd(FILE *out, const stk_winograd_step *w) {
  fputs(w->gradient ? " gradient patches" : " patches", out);
  print_dims(out, w->grid, 3);
  fprintf(out, " from %" PRId64 " to %" PRId64, w->input.channels, w->output.channels);
}

static void print_uses(FILE *out, const stk_step *step, bool writes) {
  fputs(writes ? " ->" : " |", out);
  for (int u = 0; u < step->uses.count; u++) {
    const stk_use *use = &step->uses.items[u];
    if (writes ? use->writes : use->reads)
      fprintf(out, " %s%d", stk_home_name(use->buffer->place.home), use->buffer->id);
  }
}

static void print_plan(FILE *out, const stk_plan *plan, int indent);

static void print_step(FILE *out, const stk_step *step, int indent) {
  fprintf(out, "%*s%s", indent, "", stk_step_name(step));
  if (step->kind == STK_STEP_LOOP) print_loop(out, &step->loop->loop);
  if (step->kind == STK_STEP_PRODUCT) print_product(out, step->product);
  if (step->kind == STK_STEP_FFT) fprintf(out, " of %" PRId64, step->fft->fft.length);
  if (step->kind == STK_STEP_WINOGRAD) print_winograd(out, step->winograd);
  if (step->kind == STK_STEP_WHILE && step->call->trips >= 0)
    fprintf(out, " of %" PRId64 " trips", step->call->trips);
  if (step->kind == STK_STEP_EVALUATE || step->kind == STK_STEP_INVOKE)
    fprintf(out, " %s", stk_ops[step->node->op].name);
  if (step->kind == STK_STEP_INVOKE && step->node->op == STK_OP_CUSTOM_CALL)
    fprintf(out, " %s", (const char *)stk_node_bytes(step->node, STK_ATTR_CALL_TARGET_NAME).data);
  if (step->code || (step->kind == STK_STEP_LOOP && step->loop->code) ||
      (step->kind == STK_STEP_WHILE && step->call->code))
    fputs(", machine code", out);
  print_uses(out, step, false);
  print_uses(out, step, true);
  fputc('\n', out);
  for (int r = 0; stk_step_has_plans(step) && r < step->node->regions.count; r++)
    print_plan(out, step->call->plans[r], indent + 2);
}

static void print_plan(FILE *out, const stk_plan *plan, int indent) {
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    fprintf(out, "%*sband %d: %" PRId64 " strips on %d tiles, %" PRId64 " at a time%s\n", indent,
            "", b, band->strips, band->parts, band->chunk_strips,
            b < plan->hoisted_bands ? ", once" : "");
    for (int s = 0; s < band->steps.count; s++) print_step(out, band->steps.items[s], indent + 2);
  }
}

void stk_print_draft(const stk_plan *plan, const stk_steps *steps, FILE *out) {
  for (int s = 0; !plan->bands.count && s < steps->count; s++) print_step(out, steps->items[s], 2);
  print_plan(out, plan, 0);
}

void stk_print_program(const stk_program *program, FILE *out) {
  fprintf(out, "%s: %s kernels, %" PRId64 " bytes of workspace, %zu of code\n",
          program->graph->name, program->kernels->name, program->plan->workspace_bytes,
          program->code_bytes);
  print_plan(out, program->plan, 0);
}
