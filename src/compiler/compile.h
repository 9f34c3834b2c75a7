/* From a verified graph to a program that runtime/exec/execute.h runs. */
#ifndef STK_COMPILER_COMPILE_H
#define STK_COMPILER_COMPILE_H

#include "base/options.h"
#include "ir/graph.h"
#include "kernels/kernels.h"

/* Immutable, so any number of threads may run one at the same time. */
typedef struct stk_program stk_program;

typedef struct {
  int tiles;      /* how many ways to split the work; with the cache's size it fixes the bits */
  bool reference; /* leave the whole graph to the reference evaluator */
  const stk_kernels *kernels; /* NULL for those of `config`, or else the fastest */
  bool print_plan;            /* to standard error */
  const stk_config *config;   /* the other options, borrowed for the call; NULL turns all off */
} stk_compile_options;

/* Takes over `graph`, also on failure. */
stk_status stk_compile(stk_graph *graph, const stk_compile_options *options, stk_program **out);
void stk_program_destroy(stk_program *program);

/* The graph as it was given: its main region and result_donors are the program's signature. */
const stk_graph *stk_program_graph(const stk_program *program);

/* The working memory of one run, beyond arguments and results. */
int64_t stk_program_workspace_bytes(const stk_program *program);

#endif
