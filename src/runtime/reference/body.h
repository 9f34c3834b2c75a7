/* Regions that are applied element by element: the combiners of reductions and scatters, and the
 * comparators of sorts. Neither struct owns anything. */
#ifndef STK_RUNTIME_REFERENCE_BODY_H
#define STK_RUNTIME_REFERENCE_BODY_H

#include "runtime/reference/evaluation.h"
#include "runtime/reference/scalar.h"

/* A running total over one tensor, or over several in step. A body that is one commutative op is
 * applied directly, and then a float total stays in double precision until it is written. */
typedef struct {
  const stk_evaluation *eval;
  const stk_region *region;
  stk_scope *scope; /* holds the totals; NULL if the op is applied directly */
  stk_opcode op;
  stk_scalar_type type;
  stk_scalar total;
} stk_fold;

stk_status stk_fold_init(stk_fold *fold, const stk_evaluation *eval, int region);

/* Each takes one tensor for each result of the body, and offsets in elements. */
void stk_fold_start(stk_fold *fold, const void *const *tensors, int64_t at);
stk_status stk_fold_add(stk_fold *fold, const void *const *tensors, int64_t at, int64_t stride,
                        int64_t count);
void stk_fold_write(const stk_fold *fold, void *const *tensors, int64_t at);

/* Folds one element of `updates` into one of the step's results. */
stk_status stk_fold_into_results(stk_fold *fold, int64_t at, const void *const *updates,
                                 int64_t update_at);

/* A test on two places in the step's first operands, which reach the body as pairs. */
typedef struct {
  const stk_evaluation *eval;
  const stk_region *region;
  stk_scope *scope; /* NULL if the body only compares the first pair */
  stk_comparison direction;
  bool total_order;
  stk_scalar_type type;
} stk_comparator;

stk_status stk_comparator_init(stk_comparator *comparator, const stk_evaluation *eval, int region);
stk_status stk_comparator_test(const stk_comparator *comparator, int64_t left, int64_t right,
                               bool *holds);

#endif
