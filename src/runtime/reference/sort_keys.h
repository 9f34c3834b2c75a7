/* Sorting without calling a comparator: the usual ones only compare keys, which can be turned into
 * unsigned integers and sorted by their digits. */
#ifndef STK_RUNTIME_REFERENCE_SORT_KEYS_H
#define STK_RUNTIME_REFERENCE_SORT_KEYS_H

#include "ir/graph.h"

typedef struct {
  int operand;
  stk_dtype dtype;
  bool descending;
  bool total_order; /* else the zeros are equal, and so are the NaNs, which are the greatest */
} stk_sort_key;

enum { STK_MOST_SORT_KEYS = 8 };

/* Finds the keys that the comparator orders by, the most significant first. Returns how many, or 0
 * if it does anything else. */
int stk_find_sort_keys(const stk_region *comparator, stk_sort_key keys[STK_MOST_SORT_KEYS]);

typedef struct {
  uint64_t rank;
  int64_t at; /* the element's offset in its tensor */
} stk_sort_item;

/* Sets each item's rank from its element of `tensor`. */
void stk_rank_items(stk_sort_key key, const void *tensor, stk_sort_item *items, int64_t count);

/* A stable sort by rising rank. `spare` has room for as many items. */
void stk_sort_items(stk_sort_item *items, stk_sort_item *spare, int64_t count);

#endif
