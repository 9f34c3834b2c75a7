/* The options under floating_point_behaviour, as a rewrite of the graph. The processor's status
 * flags cannot serve, since fused kernels compute on spare and speculative lanes. */
#ifndef STK_COMPILER_GRAPH_FLOAT_BEHAVIOUR_H
#define STK_COMPILER_GRAPH_FLOAT_BEHAVIOUR_H

#include "base/options.h"
#include "ir/graph.h"

/* (int32 code) -> (): fails the run unless the code is 0. The backend_config describes the ops that
 * can fault, with a NUL after each. A code is STK_FAULT_KINDS * (STK_MOST_ORIGINS - the op's place
 * there) + the fault, so that the greatest code is that of the earliest op. */
#define STK_TRAP_TARGET "stoker.trap"
typedef enum {
  STK_FAULT_NONE,
  STK_FAULT_INVALID,
  STK_FAULT_OVERFLOW,
  STK_FAULT_DIVISION
} stk_fault;

enum { STK_FAULT_KINDS = 4, STK_MOST_ORIGINS = 1 << 28 };

/* () -> uint32: the next number of the process's stream for stochastic rounding. */
#define STK_ROUNDING_SEED_TARGET "stoker.rounding_seed"

/* Leaves the graph as it is if none of the options is on. */
stk_status stk_apply_float_behaviour(stk_graph *graph, const stk_config *config);

#endif
