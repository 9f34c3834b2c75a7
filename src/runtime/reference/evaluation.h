/* What the evaluator hands to the function of an op, and those functions. */
#ifndef STK_RUNTIME_REFERENCE_EVALUATION_H
#define STK_RUNTIME_REFERENCE_EVALUATION_H

#include "runtime/host/invocation.h"

/* Shared by everything below one call of runtime/reference/reference.h. */
typedef struct {
  stk_host *host;
  stk_arena arena; /* the scopes */
  int64_t work;    /* since the last poll, roughly in elements */
} stk_evaluator;

/* The state for running one region any number of times. */
typedef struct stk_scope stk_scope;

/* One node to evaluate. Unless the node has effects, at least one result is not empty. A
 * result of `call`, `while` or `dynamic_update_slice` may have the address of an operand. */
typedef struct {
  const stk_node *node;
  const void *const *operands;
  void *const *results;
  stk_evaluator *evaluator;
  stk_scope **scopes; /* one for each of the node's regions, NULL until it first runs */
} stk_evaluation;

typedef stk_status stk_eval_fn(const stk_evaluation *eval);

/* elementwise.c */
stk_eval_fn stk_eval_arithmetic, stk_eval_convert, stk_eval_compare, stk_eval_is_finite,
    stk_eval_complex, stk_eval_clamp, stk_eval_fma, stk_eval_select, stk_eval_reduce_precision;
/* movement.c */
stk_eval_fn stk_eval_constant, stk_eval_iota, stk_eval_copy, stk_eval_bitcast_convert,
    stk_eval_broadcast_in_dim, stk_eval_transpose, stk_eval_reverse, stk_eval_slice, stk_eval_pad,
    stk_eval_concatenate, stk_eval_dynamic_slice, stk_eval_dynamic_update_slice;
/* indexing.c */
stk_eval_fn stk_eval_gather, stk_eval_scatter;
/* contraction.c */
stk_eval_fn stk_eval_dot_general, stk_eval_convolution;
/* reduction.c */
stk_eval_fn stk_eval_reduce, stk_eval_reduce_window, stk_eval_select_and_scatter;
/* sort.c */
stk_eval_fn stk_eval_sort, stk_eval_top_k;
/* fft.c */
stk_eval_fn stk_eval_fft;
/* linalg/ */
stk_eval_fn stk_eval_cholesky, stk_eval_triangular_solve;
/* random.c */
stk_eval_fn stk_eval_rng, stk_eval_rng_bit_generator;
/* control.c */
stk_eval_fn stk_eval_call, stk_eval_while, stk_eval_case, stk_eval_map;

#define STK_DECLARE_TARGET_FUNCTION(name, rule, function) stk_eval_fn stk_eval_##function;
STK_EVALUATED_TARGETS(STK_DECLARE_TARGET_FUNCTION)

/* Looks the op up in the table and runs it. */
stk_status stk_evaluation_run(const stk_evaluation *eval);

/* The scope for one of the node's regions. It lives as long as the evaluation. */
stk_status stk_evaluation_scope(const stk_evaluation *eval, int region, stk_scope **out);

/* A result may have the address of an argument. Values that fit a scalar cost no allocation. */
stk_status stk_scope_run(stk_scope *scope, const void *const *args, void *const *results);

/* Room for a region's caller to keep its lists: a pointer for each parameter, and for each result
 * a pointer to space for one element. */
const void **stk_scope_args(stk_scope *scope);
void *const *stk_scope_scalars(stk_scope *scope);

/* Counts work done, and polls the host every few milliseconds' worth. */
static inline stk_status stk_evaluation_progress(const stk_evaluation *eval, int64_t work) {
  enum { WORK_PER_POLL = 1 << 20 };
  stk_evaluator *evaluator = eval->evaluator;
  evaluator->work += work + 1;
  if (evaluator->work < WORK_PER_POLL) return STK_OK;
  evaluator->work = 0;
  stk_host *host = evaluator->host;
  return host && host->poll ? host->poll(host) : STK_OK;
}

static inline stk_shape stk_operand_shape(const stk_evaluation *eval, int index) {
  return eval->node->operands[index]->shape;
}

static inline stk_shape stk_result_shape(const stk_evaluation *eval, int index) {
  return eval->node->results[index].shape;
}

#endif
