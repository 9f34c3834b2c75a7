/* How much arithmetic a program asks for. */
#ifndef STK_IR_COST_H
#define STK_IR_COST_H

#include "ir/graph.h"

/* An estimate: two for each term of a product, padding included, and one for each element that any
 * other op computes or folds. A loop counts one trip, and a `case` its dearest branch. */
double stk_count_flops(const stk_region *region);

#endif
