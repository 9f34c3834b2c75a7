/* A program's plans in forms for other tools. Plan 0 is the main one; each condition, body and
 * branch has its own. A program on the reference evaluator has none. */
#ifndef STK_PLAN_DUMPS_H
#define STK_PLAN_DUMPS_H

#include <stdio.h>

#include "plan/plan.h"

typedef stk_status stk_dump_fn(const stk_program *program, FILE *out);

stk_dump_fn stk_dump_schedule;     /* DOT: the steps in order, in their bands */
stk_dump_fn stk_dump_vertex_graph; /* DOT: the steps, and the buffers that they read and write */
stk_dump_fn stk_dump_tensor_map;   /* JSON: where each buffer lies, and how tiles share it */
stk_dump_fn stk_dump_intervals;    /* CSV: the first and last step that uses each buffer */

#endif
