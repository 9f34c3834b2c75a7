/* Limits the read-ahead of generators. Reading a file early has no visible effect, but calling a
 * generator has: it may take from a queue, and what it gave is lost if the iterator is dropped.
 *
 * In from_generator(g).batch(8).prefetch(2), the first `next` asks prefetch for 1 batch, which asks
 * batch for 3, so the generator's demand is 24 elements. It stops there until the next `next`. */
#ifndef STK_DATA_ITERATOR_DEMAND_H
#define STK_DATA_ITERATOR_DEMAND_H

#include "data/iterator/stage.h"

#define STK_ANY_DEMAND (INT64_C(1) << 40)

/* How many more items the stage must produce, for what the consumer has asked for and for the
 * read-ahead that the user has. At most STK_ANY_DEMAND, and negative if it is ahead of that. */
int64_t stk_stage_demand(const stk_stage *stage);

#endif
