/* Calls, loops and branches. */
#include "runtime/reference/evaluation.h"
#include "runtime/reference/scalar.h"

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

stk_status stk_eval_map(const stk_step *step) {
  stk_frame *frame = NULL;
  STK_TRY(stk_step_frame(step, 0, &frame));
  const void **args = stk_frame_args(frame);
  stk_shape result = stk_result_shape(step, 0);
  for (size_t at = 0, count = (size_t)stk_shape_elements(result); at < count; at++) {
    for (int i = 0; i < step->node->operand_count; i++)
      args[i] =
          (const char *)step->operands[i] + at * stk_dtype_size(stk_operand_shape(step, i).dtype);
    void *element = (char *)step->results[0] + at * stk_dtype_size(result.dtype);
    STK_TRY(stk_frame_run(frame, args, &element));
  }
  return STK_OK;
}

stk_status stk_eval_nothing(const stk_step *step) {
  (void)step;
  return STK_OK;
}
