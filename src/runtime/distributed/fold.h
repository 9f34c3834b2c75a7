/* The arithmetic of the collectives. */
#ifndef STK_RUNTIME_DISTRIBUTED_FOLD_H
#define STK_RUNTIME_DISTRIBUTED_FOLD_H

#include "ir/parallel/collectives.h"

/* Arrays of one length: the sources are folded in their order, and each target gets the result. */
typedef struct {
  stk_opcode reducer; /* as stk_reducer_of gives it */
  stk_dtype dtype;
  const char *const *sources;
  int source_count;
  char *const *targets; /* which overlap no source */
  int target_count;
} stk_array_fold;

/* For the elements from `first` up to `end`. */
void stk_fold_arrays(const stk_array_fold *fold, int64_t first, int64_t end);

/* Where part `index` of `parts` starts. Parts are whole cache lines, so the last may be empty. */
int64_t stk_part_start(stk_shape shape, int index, int parts);

#endif
