/* Sorting without a comparator: keys become unsigned integers, which are sorted by their digits. */
#ifndef STK_KERNELS_SORT_H
#define STK_KERNELS_SORT_H

#include "base/dtype.h"

typedef struct {
  int operand;
  stk_dtype dtype; /* float32, float64, bool or an integer of whole bytes */
  bool descending;
  bool total_order; /* else the zeros are equal, and so are the NaNs, which are the greatest */
} stk_sort_key;

typedef struct {
  uint64_t rank;
  int64_t at; /* the element's offset in its tensor */
} stk_sort_item;

/* Sets each item's rank from its element of `tensor`. */
void stk_rank_items(stk_sort_key key, const void *tensor, stk_sort_item *items, int64_t count);

/* A stable sort by rising rank. `spare` has room for as many items. */
void stk_sort_items(stk_sort_item *items, stk_sort_item *spare, int64_t count);

/* Leaves the k greatest of `length` adjacent elements first in `items`, the earlier of equals
 * first. `items` has room for stk_selection_items(k). */
void stk_select_greatest(stk_dtype dtype, const void *tensor, int64_t first, int64_t length,
                         int64_t k, stk_sort_item *items);
int64_t stk_selection_items(int64_t k);

#endif
