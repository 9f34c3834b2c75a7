/* Which function evaluates which op. */
#include "runtime/reference/evaluation.h"

#define NO_FUNCTION(name, rule, function) NULL,
#define AS_FUNCTION(name, rule, function) stk_eval_##function,
static stk_eval_fn *const targets[] = {STK_SERVED_TARGETS(NO_FUNCTION)
                                           STK_EVALUATED_TARGETS(AS_FUNCTION)};

static stk_status custom_call(const stk_evaluation *eval) {
  int row = stk_target_of(eval->node);
  return row < 0 ? stk_check_target(eval->node) : targets[row](eval);
}

/* An elementwise op without a row is one of stk_scalar_apply's. */
static stk_eval_fn *const evaluators[STK_OP_COUNT] = {
    [STK_OP_CLAMP] = stk_eval_clamp,
    [STK_OP_COMPARE] = stk_eval_compare,
    [STK_OP_COMPLEX] = stk_eval_complex,
    [STK_OP_CONVERT] = stk_eval_convert,
    [STK_OP_FMA] = stk_eval_fma,
    [STK_OP_IS_FINITE] = stk_eval_is_finite,
    [STK_OP_REDUCE_PRECISION] = stk_eval_reduce_precision,
    [STK_OP_SELECT] = stk_eval_select,
    [STK_OP_CONSTANT] = stk_eval_constant,
    [STK_OP_IOTA] = stk_eval_iota,
    [STK_OP_BITCAST_CONVERT] = stk_eval_bitcast_convert,
    [STK_OP_BROADCAST_IN_DIM] = stk_eval_broadcast_in_dim,
    [STK_OP_RESHAPE] = stk_eval_copy,
    [STK_OP_TRANSPOSE] = stk_eval_transpose,
    [STK_OP_REVERSE] = stk_eval_reverse,
    [STK_OP_SLICE] = stk_eval_slice,
    [STK_OP_PAD] = stk_eval_pad,
    [STK_OP_CONCATENATE] = stk_eval_concatenate,
    [STK_OP_DYNAMIC_SLICE] = stk_eval_dynamic_slice,
    [STK_OP_DYNAMIC_UPDATE_SLICE] = stk_eval_dynamic_update_slice,
    [STK_OP_GATHER] = stk_eval_gather,
    [STK_OP_SCATTER] = stk_eval_scatter,
    [STK_OP_DOT_GENERAL] = stk_eval_dot_general,
    [STK_OP_CONVOLUTION] = stk_eval_convolution,
    [STK_OP_REDUCE] = stk_eval_reduce,
    [STK_OP_REDUCE_WINDOW] = stk_eval_reduce_window,
    [STK_OP_SELECT_AND_SCATTER] = stk_eval_select_and_scatter,
    [STK_OP_SORT] = stk_eval_sort,
    [STK_OP_TOP_K] = stk_eval_top_k,
    [STK_OP_MAP] = stk_eval_map,
    [STK_OP_FFT] = stk_eval_fft,
    [STK_OP_CHOLESKY] = stk_eval_cholesky,
    [STK_OP_TRIANGULAR_SOLVE] = stk_eval_triangular_solve,
    [STK_OP_RNG] = stk_eval_rng,
    [STK_OP_RNG_BIT_GENERATOR] = stk_eval_rng_bit_generator,
    [STK_OP_CALL] = stk_eval_call,
    [STK_OP_WHILE] = stk_eval_while,
    [STK_OP_CASE] = stk_eval_case,
    [STK_OP_OPTIMIZATION_BARRIER] = stk_eval_copy,
    [STK_OP_AFTER_ALL] = stk_eval_nothing,
    [STK_OP_CUSTOM_CALL] = custom_call,
};

stk_status stk_evaluation_run(const stk_evaluation *eval) {
  const stk_node *node = eval->node;
  if (stk_is_served(node))
    return stk_invoke(
        &(stk_invocation){node, eval->operands, eval->results, eval->evaluator->host});
  if (!stk_node_has_work(node)) return STK_OK;
  bool elementwise = stk_ops[node->op].traits & STK_ELEMENTWISE;
  stk_eval_fn *evaluate = evaluators[node->op];
  if (!evaluate && elementwise) evaluate = stk_eval_arithmetic;
  stk_status status =
      evaluate ? evaluate(eval) : stk_fail(STK_UNIMPLEMENTED, "the op is not supported");
  /* A failure from inside a region already names its place. */
  return status && !node->regions.count ? stk_node_blame(node, status) : status;
}
