/* Calls, loops and branches. */
#include "runtime/reference/scalar.h"
#include "runtime/reference/step.h"

static stk_status run_region(const stk_step *step, int region, const void *const *args,
                             void *const *results) {
  stk_frame *frame = NULL;
  STK_TRY(stk_step_frame(step, region, &frame));
  return stk_frame_run(frame, args, results);
}

stk_status stk_eval_call(const stk_step *step) {
  return run_region(step, 0, step->operands, step->results);
}

/* The state lives in the results. */
stk_status stk_eval_while(const stk_step *step) {
  const void *const *state = (const void *const *)step->results;
  STK_TRY(stk_eval_copy(step));
  for (;;) {
    uint8_t again = 0;
    STK_TRY(run_region(step, 0, state, (void *[]){&again}));
    if (!again) return STK_OK;
    STK_TRY(run_region(step, 1, state, step->results));
    STK_TRY(stk_step_progress(step, step->node->operand_count));
  }
}

/* An index out of range takes the last branch. */
stk_status stk_eval_case(const stk_step *step) {
  int last = step->node->regions.count - 1;
  int64_t index = stk_load_index(stk_operand_shape(step, 0).dtype, step->operands[0], 0);
  return run_region(step, index < 0 || index > last ? last : (int)index, step->operands + 1,
                    step->results);
}

stk_status stk_eval_nothing(const stk_step *step) {
  (void)step;
  return STK_OK;
}
