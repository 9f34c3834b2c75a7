#include "compiler/compile.h"

struct stk_program {
  stk_graph *graph;
};

stk_status stk_compile(stk_graph *graph, const stk_compile_options *options, stk_program **out) {
  (void)options;
  *out = stk_arena_alloc(&graph->arena, 1, sizeof **out);
  if (!*out) {
    stk_graph_destroy(graph);
    return stk_out_of_memory();
  }
  (*out)->graph = graph;
  return STK_OK;
}

void stk_program_destroy(stk_program *program) {
  if (program) stk_graph_destroy(program->graph);
}

const stk_graph *stk_program_graph(const stk_program *program) { return program->graph; }

int64_t stk_program_workspace_bytes(const stk_program *program) {
  (void)program;
  return 0;
}
