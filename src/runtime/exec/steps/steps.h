/* Runs one step of a plan on one range of its extent. */
#ifndef STK_RUNTIME_EXEC_STEPS_STEPS_H
#define STK_RUNTIME_EXEC_STEPS_STEPS_H

#include "plan/plan.h"

/* Where a tile finds the buffers while it works on one chunk of a band. */
typedef struct {
  const stk_kernels *kernels;
  const void *const *args;
  void *const *results;
  char *workspace;
  char *tile_memory, *scratch;
  const stk_band *band;
  int64_t first_strip, end_strip; /* of the chunk */
  char *totals;     /* of its chain; NULL if it accumulates into the buffers themselves */
  bool first_chunk; /* of its chain, so its totals start afresh */
} stk_frame;

/* Of element 0, which for a buffer in a tile may lie outside the memory that it has. */
static inline char *stk_address(const stk_frame *frame, const stk_buffer *buffer) {
  const stk_place *place = &buffer->place;
  switch (place->home) {
    case STK_IN_WORKSPACE: return frame->workspace + place->offset;
    case STK_IN_TILE:
      return frame->tile_memory + (place->offset - frame->first_strip * place->strip_bytes);
    case STK_IN_ARGUMENT: return (char *)frame->args[place->offset];
    case STK_IN_RESULT: return frame->results[place->offset];
    case STK_IN_LOAN: return *(char **)(frame->workspace + place->offset);
    default: return (char *)place->data;
  }
}

static inline char *stk_totals_address(const stk_frame *frame, const stk_buffer *buffer) {
  if (!frame->totals) return stk_address(frame, buffer);
  const stk_use *use = frame->band->accumulators.items;
  while (use->buffer != buffer) use++;
  return frame->totals + use->partial_offset;
}

typedef void stk_step_runner(const stk_step *step, const stk_frame *frame, int64_t begin,
                             int64_t end);
stk_step_runner stk_run_loop, stk_run_product, stk_run_pack, stk_run_winograd, stk_run_fft,
    stk_run_gather, stk_run_scatter, stk_run_lend, stk_run_match, stk_run_sort, stk_run_top_k,
    stk_run_scan, stk_run_matrices;

#endif
