/* The files of stoker/trainer.h. Both have the sections of runtime/executable/saved.h.
 *
 * A saved step's "program" takes an infeed's number and the state, and gives the new state, a
 * float32 for each metric, and the number. "step" is two uint32, the version and how many tensors
 * an element has, then each metric's name and a NUL. "dataset" is as in data/plan/plan_format.h.
 *
 * A checkpoint has "progress", a stk_progress, and "position", the iterator's state.
 *
 * In both, "state" is the tensors back to back, and "layout" has a line such as "float32[2,3]" for
 * each. */
#ifndef STK_TRAINER_SAVED_STEP_H
#define STK_TRAINER_SAVED_STEP_H

#include <stdint.h>

enum { STK_STEP_VERSION = 1 };

typedef struct {
  int64_t version, steps, epochs;
  int64_t steps_in_epoch;
} stk_progress;

#endif
