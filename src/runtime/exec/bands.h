/* Runs one band that is not a call: deals out its chunks, and then adds up its totals. */
#ifndef STK_RUNTIME_EXEC_BANDS_H
#define STK_RUNTIME_EXEC_BANDS_H

#include "runtime/exec/execute.h"
#include "runtime/exec/steps/steps.h"

typedef struct {
  const stk_kernels *kernels;
  const stk_run *run;
  const stk_band *band;
  bool timed;
} stk_band_job;

void stk_run_band(stk_band_job *job);

/* For the whole band, in the memory of one part. */
stk_frame stk_frame_of_part(const stk_band_job *job, int part);

/* All of one step, in a frame for the whole band. */
void stk_run_whole_step(const stk_step *step, const stk_frame *frame);

/* ---- The rules of dealing, for stk_run_band and the simulator ---- */

/* A chain is the chunks that add to one set of totals: every `ways`-th of a part's. Its state is
 * twice the number that have been taken, and one more while a tile runs one with totals. */
typedef struct {
  int chain;
  int64_t chunk;
  bool first; /* of its chain */
} stk_claim;

/* `states` has a zeroed cache line for each part. Tile number `part` takes its own chunks, then
 * those of the parts after *victim, which starts as `part`. Returns whether it found one. */
bool stk_claim_chunk(const stk_band *band, char *states, int part, int *victim, stk_claim *out);
void stk_release_chain(const stk_band *band, char *states, stk_claim claim);

void stk_run_chunk(const stk_band_job *job, int part, stk_claim claim);

/* `context` is the job. */
void stk_combine_totals(void *context, int part);

#endif
