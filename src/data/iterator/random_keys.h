/* The keys that an open stage draws with, from the orders that its iterator reserved
 * (plan/orders.h) and the rounds of the loops above it. Call these in `open`. */
#ifndef STK_DATA_ITERATOR_RANDOM_KEYS_H
#define STK_DATA_ITERATOR_RANDOM_KEYS_H

#include "data/iterator/stage.h"

/* For a stage that reshuffles. */
uint64_t stk_stage_random_key(const stk_stage *stage);

/* The place of a map's first element. */
stk_map_place stk_stage_map_place(const stk_stage *stage);

/* Stands for all the draws below a cache. */
uint64_t stk_stage_orders_digest(const stk_stage *stage);

#endif
