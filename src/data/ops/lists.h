/* Boxes, which hold the rows of sparse and ragged tensors: see lists.c. */
#ifndef STK_DATA_OPS_LISTS_H
#define STK_DATA_OPS_LISTS_H

#include "data/plan/map_fn.h"

/* A box of float32, int64 or string values. */
stk_status stk_box_make(const stk_map_call *call, stk_dtype dtype, const void *values,
                        int64_t count, stk_bytes *out);

/* Makes each of a sparse tensor's boxes keep the dense shape of them all, so that it can go its
 * own way. The bytes of the boxes that this replaces belong to `pins`. */
stk_status stk_boxes_keep_shape(stk_bytes *boxes, int64_t count, stk_dtype dtype, bool sequences,
                                stk_pins *pins);

#endif
