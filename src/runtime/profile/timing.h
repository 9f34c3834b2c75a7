/* What the executor tells the recorder. Every run of a program is timed. Its steps are timed in
 * some of the passes through each plan: as many as keep the cost near a hundredth of the time. */
#ifndef STK_RUNTIME_PROFILE_TIMING_H
#define STK_RUNTIME_PROFILE_TIMING_H

#include "base/trace.h"
#include "compiler/compile.h"
#include "plan/plan.h"

/* `start_ns` is 0 when nothing is being timed. */
typedef struct {
  int64_t start_ns, waited_ns;
} stk_stopwatch;

static inline stk_stopwatch stk_stopwatch_start(bool timed) {
  return timed ? (stk_stopwatch){stk_now_ns(), stk_trace_waited_ns()} : (stk_stopwatch){0};
}

/* At a program's first run in a recording, this makes the sites of its steps. */
stk_stopwatch stk_time_program(const stk_program *program);
void stk_program_timed(const stk_program *program, stk_stopwatch watch);

/* Counts a pass that starts at `first`, which is a plan's first band or its first that is not
 * hoisted. Returns the time if its steps are to be timed, and otherwise 0. */
int64_t stk_time_pass(const stk_band *first);
void stk_pass_timed(const stk_band *first, int band_count, int64_t start_ns);

/* Ends one step's span and starts the next's. The step after the last adds up the tiles' totals. */
void stk_step_timed(const stk_band *band, int step, stk_stopwatch *watch);

#endif
