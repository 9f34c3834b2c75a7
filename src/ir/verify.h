/* The verifier. What it accepts, the evaluator and the compiler may trust: every shape is valid,
 * every value is defined in its region before its use, and each node's types, attributes and
 * regions agree as ir/graph.h and the StableHLO specification require. */
#ifndef STK_IR_VERIFY_H
#define STK_IR_VERIFY_H

#include "ir/graph.h"

enum {
  STK_MAX_NESTING = 128,         /* regions within regions, callees included */
  STK_MAX_GRAPH_SIZE = 10000000, /* nodes, operands and results; a callee counts at each call */
};

stk_status stk_verify(const stk_graph *graph);

/* The failure for going beyond STK_MAX_NESTING. */
stk_status stk_nesting_failure(void);

#endif
