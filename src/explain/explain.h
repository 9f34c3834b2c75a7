/* What a program would do on a target: `stoker explain`, and the model device's accounts. */
#ifndef STK_EXPLAIN_EXPLAIN_H
#define STK_EXPLAIN_EXPLAIN_H

#include <stdio.h>

#include "compiler/compile.h"
#include "plan/simulation.h"

typedef struct {
  const char *target; /* cpu, ipu1, ipu2 or tpu; NULL for the configured chip, or else cpu */
  const stk_config *config;
  bool sweep_io_tiles;
  stk_simulator *simulate; /* NULL, or what estimates the speed-up over one tile */
  FILE *text, *json;       /* either may be NULL. Names pass through, so they need not be UTF-8. */
} stk_explain_request;

/* Any bytes are safe to pass. A program that does not fit is reported, and is no failure. */
stk_status stk_explain(stk_bytes bytecode, const stk_explain_request *request);

/* Accounts a program on the configured chip, if there is one, and fails with
 * STK_RESOURCE_EXHAUSTED unless it fits. *cycles is the model device's estimate for a run, and
 * otherwise negative. It allocates from the program's arena, so the program must not be shared yet.
 */
stk_status stk_check_on_model(stk_program *program, const stk_config *config, double *cycles);

#endif
