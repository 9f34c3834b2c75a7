/* What the runners of the forms of a product share. */
#ifndef STK_RUNTIME_EXEC_STEPS_PRODUCT_H
#define STK_RUNTIME_EXEC_STEPS_PRODUCT_H

#include "base/util.h"
#include "runtime/exec/steps/steps.h"

typedef struct {
  int64_t begin, end;
} stk_range;

static inline int64_t stk_length(stk_range range) { return range.end - range.begin; }

/* A box of a product: a range of each role. */
typedef struct {
  const stk_product_step *p;
  const stk_frame *frame;
  const stk_product_kernels *kernels;
  int64_t sizes[3]; /* of each operand's elements */
  char *origins[3];
  stk_range ranges[4];
  bool adds; /* to what the result holds */
} stk_product_box;

/* The positions, in one operand, of a range of indices of a group of axes. */
static inline void stk_list_positions(const stk_axes *axes, int operand, stk_range range,
                                      int64_t *positions) {
  const int64_t *strides = axes->strides[operand];
  int last = axes->rank - 1;
  int64_t index[STK_LOOP_RANK], first = range.begin;
  for (int d = last; d > 0; first /= axes->dims[d--]) index[d] = first % axes->dims[d];
  index[0] = first;
  for (int64_t count = stk_length(range); count > 0;) {
    int64_t position = stk_strided_position(index, strides, axes->rank);
    int64_t run = stk_min(count, axes->dims[last] - index[last]);
    for (int64_t i = 0, stride = strides[last]; i < run; i++) positions[i] = position + i * stride;
    positions += run;
    count -= run;
    index[last] = 0;
    stk_next_index(index, axes->dims, last);
  }
}

static inline void stk_find_operands(const stk_product_box *box, int64_t batch, char *out[3]) {
  const stk_axes *axes = &box->p->axes[STK_BATCH];
  int64_t index[STK_LOOP_RANK];
  for (int d = axes->rank - 1; d > 0; batch /= axes->dims[d--]) index[d] = batch % axes->dims[d];
  index[0] = batch;
  for (int i = STK_LHS; i <= STK_OUT; i++)
    out[i] =
        box->origins[i] + stk_strided_position(index, axes->strides[i], axes->rank) * box->sizes[i];
}

/* For the forms that go through the kernel by_panel. */
void stk_multiply_by_panels(const stk_product_box *box);

#endif
