/* Running totals along one axis, for the common ops and types. They give what stk_fold gives. */
#ifndef STK_RUNTIME_REFERENCE_SCAN_H
#define STK_RUNTIME_REFERENCE_SCAN_H

#include "base/dtype.h"
#include "ir/ops.h"

/* A tensor as the axes before the one scanned, that axis, and the axes after it. */
typedef struct {
  int64_t outer, length, inner;
  bool forward;
} stk_scan_shape;

typedef void stk_scan_fn(stk_scan_shape shape, const void *input, const void *initial,
                         void *output);

/* NULL if there is none. */
stk_scan_fn *stk_scan_for(stk_opcode op, stk_dtype dtype);

#endif
