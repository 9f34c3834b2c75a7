/* Calls, loops and branches. */
#include "runtime/reference/evaluation.h"
#include "runtime/reference/scalar.h"

static stk_status run_region(const stk_evaluation *eval, int region, const void *const *args,
                             void *const *results) {
  stk_scope *scope = NULL;
  STK_TRY(stk_evaluation_scope(eval, region, &scope));
  return stk_scope_run(scope, args, results);
}

stk_status stk_eval_call(const stk_evaluation *eval) {
  return run_region(eval, 0, eval->operands, eval->results);
}

/* The state lives in the results. */
stk_status stk_eval_while(const stk_evaluation *eval) {
  const void *const *state = (const void *const *)eval->results;
  STK_TRY(stk_eval_copy(eval));
  for (;;) {
    uint8_t again = 0;
    STK_TRY(run_region(eval, 0, state, (void *[]){&again}));
    if (!again) return STK_OK;
    STK_TRY(run_region(eval, 1, state, eval->results));
    STK_TRY(stk_evaluation_progress(eval, eval->node->operand_count));
  }
}

/* An index out of range takes the last branch. */
stk_status stk_eval_case(const stk_evaluation *eval) {
  int last = eval->node->regions.count - 1;
  int64_t index = stk_load_index(stk_operand_shape(eval, 0).dtype, eval->operands[0], 0);
  return run_region(eval, index < 0 || index > last ? last : (int)index, eval->operands + 1,
                    eval->results);
}

stk_status stk_eval_map(const stk_evaluation *eval) {
  stk_scope *scope = NULL;
  STK_TRY(stk_evaluation_scope(eval, 0, &scope));
  const void **args = stk_scope_args(scope);
  stk_shape result = stk_result_shape(eval, 0);
  for (size_t at = 0, count = (size_t)stk_shape_elements(result); at < count; at++) {
    for (int i = 0; i < eval->node->operand_count; i++)
      args[i] =
          (const char *)eval->operands[i] + at * stk_dtype_size(stk_operand_shape(eval, i).dtype);
    void *element = (char *)eval->results[0] + at * stk_dtype_size(result.dtype);
    STK_TRY(stk_scope_run(scope, args, &element));
  }
  return STK_OK;
}

stk_status stk_eval_nothing(const stk_evaluation *eval) {
  (void)eval;
  return STK_OK;
}
