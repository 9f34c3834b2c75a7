/* Running totals along one axis, for the common ops and types. */
#ifndef STK_KERNELS_SCAN_H
#define STK_KERNELS_SCAN_H

#include "base/dtype.h"
#include "ir/ops.h"

/* Adjacent lines, each of `length` elements that lie `stride` apart. */
typedef struct {
  int64_t lines, length, stride;
  bool forward;
} stk_scan_shape;

typedef void stk_scan_fn(stk_scan_shape shape, const void *input, const void *initial,
                         void *output);

/* NULL if there is none. */
stk_scan_fn *stk_scan_for(stk_opcode op, stk_dtype dtype);

#endif
