/* Makes a block of single elements picked from other blocks. Strings are not copied. */
#ifndef STK_DATA_COLUMNS_GATHER_H
#define STK_DATA_COLUMNS_GATHER_H

#include "data/columns/block.h"

/* Zero it once; it is empty again after each stk_gather_finish or stk_gather_clear. */
typedef struct {
  int64_t count;
  stk_pins sources; /* the caller adds each block that it picks from, before picking */
  struct {
    const stk_block *block;
    int64_t element;
  } picks[STK_BLOCK_ELEMENTS];
} stk_gather;

static inline void stk_gather_pick(stk_gather *gather, const stk_block *block, int64_t element) {
  gather->picks[gather->count].block = block;
  gather->picks[gather->count++].element = element;
}

/* A sealed block, or NULL if nothing was picked. With `own_strings` it keeps no source alive. */
stk_status stk_gather_finish(stk_gather *gather, bool own_strings, stk_block **out);
void stk_gather_clear(stk_gather *gather);

#endif
