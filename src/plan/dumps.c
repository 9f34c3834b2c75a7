#include "plan/dumps.h"

#include <inttypes.h>

#include "base/memory.h"
#include "plan/print.h"

typedef struct {
  int first_step, last_step;  /* counted through the plan's bands */
  const stk_band *first_band; /* NULL if nothing uses the buffer */
  bool sliced;                /* by its first step */
} buffer_life;

typedef struct {
  FILE *out;
  const stk_plan *plan;
  int number;
  const buffer_life *lives; /* by buffer id */
} plan_view;

static void find_lives(const stk_plan *plan, buffer_life *lives) {
  int step = 0;
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_band *band = &plan->bands.items[b];
    for (int s = 0; s < band->steps.count; s++, step++) {
      for (int u = 0; u < band->steps.items[s]->uses.count; u++) {
        const stk_use *use = &band->steps.items[s]->uses.items[u];
        buffer_life *life = &lives[use->buffer->id];
        if (!life->first_band) *life = (buffer_life){step, step, band, use->reach == STK_SLICED};
        life->last_step = step;
      }
    }
  }
}

static stk_status visit_plans(const stk_plan *plan, FILE *out, void (*print)(const plan_view *view),
                              int *count) {
  if (!plan) return STK_OK;
  buffer_life *lives = stk_calloc((size_t)plan->buffers.count, sizeof *lives);
  if (!lives) return stk_out_of_memory();
  find_lives(plan, lives);
  print(&(plan_view){out, plan, (*count)++, lives});
  stk_free(lives);
  for (int b = 0; b < plan->bands.count; b++) {
    const stk_steps *steps = &plan->bands.items[b].steps;
    for (int s = 0; s < steps->count; s++) {
      const stk_step *step = steps->items[s];
      bool nests = stk_step_has_plans(step);
      for (int r = 0; nests && r < step->node->regions.count; r++)
        STK_TRY(visit_plans(step->call->plans[r], out, print, count));
    }
  }
  return STK_OK;
}

/* For the inside of a string, in DOT or JSON. */
static void print_escaped(FILE *out, const char *text) {
  for (; *text; text++) {
    if (*text == '"' || *text == '\\') fputc('\\', out);
    fputc(*text >= ' ' && *text <= '~' ? *text : '?', out);
  }
}

static void print_step_node(const plan_view *view, const stk_step *step, int index) {
  fprintf(view->out, "    p%ds%d [shape=box, label=\"%d: %s", view->number, index, index,
          stk_step_name(step));
  if (step->node) fprintf(view->out, " (%s)\\n", stk_ops[step->node->op].name);
  if (step->node && step->node->location) print_escaped(view->out, step->node->location);
  fputs("\"];\n", view->out);
}

static void print_schedule(const plan_view *view) {
  int index = 0;
  for (int b = 0; b < view->plan->bands.count; b++) {
    const stk_band *band = &view->plan->bands.items[b];
    fprintf(view->out, "  subgraph cluster_p%db%d {\n    label=\"plan %d, band %d, %d tiles\";\n",
            view->number, b, view->number, b, band->parts);
    for (int s = 0; s < band->steps.count; s++)
      print_step_node(view, band->steps.items[s], index++);
    fputs("  }\n", view->out);
  }
  for (int i = 1; i < index; i++)
    fprintf(view->out, "  p%ds%d -> p%ds%d;\n", view->number, i - 1, view->number, i);
}

static void print_edges(const plan_view *view, const stk_step *step, int index) {
  int plan = view->number;
  for (int u = 0; u < step->uses.count; u++) {
    const stk_use *use = &step->uses.items[u];
    if (use->reads)
      fprintf(view->out, "    p%db%d -> p%ds%d;\n", plan, use->buffer->id, plan, index);
    if (use->writes)
      fprintf(view->out, "    p%ds%d -> p%db%d;\n", plan, index, plan, use->buffer->id);
  }
}

static void print_vertices(const plan_view *view) {
  const stk_plan *plan = view->plan;
  fprintf(view->out, "  subgraph cluster_p%d {\n    label=\"plan %d\";\n", view->number,
          view->number);
  for (int i = 0; i < plan->buffers.count; i++) {
    const stk_buffer *buffer = plan->buffers.items[i];
    if (view->lives[i].first_band)
      fprintf(view->out, "    p%db%d [label=\"%s%d\\n%s[%" PRId64 "]\"];\n", view->number, i,
              stk_home_name(buffer->place.home), i, stk_dtype_name(buffer->dtype),
              buffer->elements);
  }
  for (int b = 0, index = 0; b < plan->bands.count; b++) {
    for (int s = 0; s < plan->bands.items[b].steps.count; s++, index++) {
      print_step_node(view, plan->bands.items[b].steps.items[s], index);
      print_edges(view, plan->bands.items[b].steps.items[s], index);
    }
  }
  fputs("  }\n", view->out);
}

static stk_status dump_dot(const stk_program *program, FILE *out,
                           void (*print)(const plan_view *view)) {
  fputs("digraph \"", out);
  print_escaped(out, program->graph->name);
  fputs("\" {\n", out);
  STK_TRY(visit_plans(program->plan, out, print, &(int){0}));
  fputs("}\n", out);
  return STK_OK;
}

stk_status stk_dump_schedule(const stk_program *program, FILE *out) {
  return dump_dot(program, out, print_schedule);
}

stk_status stk_dump_vertex_graph(const stk_program *program, FILE *out) {
  return dump_dot(program, out, print_vertices);
}

static void print_tensors(const plan_view *view) {
  fprintf(view->out, "%s\n  {\"plan\": %d, \"workspace_bytes\": %" PRId64 ", \"tensors\": [",
          view->number ? "," : "", view->number, view->plan->workspace_bytes);
  for (int i = 0, printed = 0; i < view->plan->buffers.count; i++) {
    const stk_buffer *buffer = view->plan->buffers.items[i];
    const buffer_life *life = &view->lives[i];
    if (!life->first_band) continue;
    fprintf(view->out,
            "%s\n    {\"buffer\": %d, \"dtype\": \"%s\", \"bytes\": %" PRId64
            ", \"home\": \"%s\", \"offset\": %" PRId64 ", \"tiles\": %d, \"sliced\": %s}",
            printed++ ? "," : "", i, stk_dtype_name(buffer->dtype), stk_buffer_bytes(buffer),
            stk_home_name(buffer->place.home), buffer->place.offset, life->first_band->parts,
            life->sliced ? "true" : "false");
  }
  fputs("]}", view->out);
}

stk_status stk_dump_tensor_map(const stk_program *program, FILE *out) {
  fputs("{\"format\": 1, \"program\": \"", out);
  print_escaped(out, program->graph->name);
  fputs("\", \"plans\": [", out);
  STK_TRY(visit_plans(program->plan, out, print_tensors, &(int){0}));
  fputs("]}\n", out);
  return STK_OK;
}

static void print_intervals(const plan_view *view) {
  for (int i = 0; i < view->plan->buffers.count; i++) {
    const stk_buffer *buffer = view->plan->buffers.items[i];
    if (view->lives[i].first_band)
      fprintf(view->out, "%d,%d,%s,%" PRId64 ",%" PRId64 ",%d,%d\n", view->number, i,
              stk_home_name(buffer->place.home), buffer->place.offset, stk_buffer_bytes(buffer),
              view->lives[i].first_step, view->lives[i].last_step);
  }
}

stk_status stk_dump_intervals(const stk_program *program, FILE *out) {
  fputs("plan,buffer,home,offset,bytes,first_step,last_step\n", out);
  return visit_plans(program->plan, out, print_intervals, &(int){0});
}
