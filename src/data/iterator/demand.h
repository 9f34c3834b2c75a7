/* How far a source that must not run ahead may go. Other stages read ahead as they like, since
 * nobody can tell; but what a generator has given is gone from whatever stream lies behind it. */
#ifndef STK_DATA_ITERATOR_DEMAND_H
#define STK_DATA_ITERATOR_DEMAND_H

#include "data/iterator/stage.h"

#define STK_ANY_DEMAND (INT64_C(1) << 40)

/* How many more items the stage must produce, for what the consumer has asked for and for the
 * read-ahead that the user has. At most STK_ANY_DEMAND, and negative if it is ahead of that. */
int64_t stk_stage_demand(const stk_stage *stage);

#endif
