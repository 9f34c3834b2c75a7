/* Times each chunk of a plan on the calling thread, and replays the executor's dealing of them. */
#ifndef STK_RUNTIME_EXEC_SIMULATE_H
#define STK_RUNTIME_EXEC_SIMULATE_H

#include "plan/simulation.h"
#include "runtime/exec/bands.h"

/* Runs the program a few times, on made-up arguments. Fails if it needs a host or a pipeline, or
 * has a loop whose count of trips is not known. */
stk_simulator stk_simulate;

/* What the executor calls in place of stk_run_band, in a run that has a `simulation`. */
stk_status stk_simulate_band(stk_band_job *job);

/* And after a step of the reference evaluator, which is serial. */
void stk_simulate_serial(struct stk_simulating *simulation, int64_t start_ns);

#endif
