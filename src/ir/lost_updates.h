/* A replicated run returns the first replica's results. State that each replica has updated from
 * its own elements would so lose all but one replica's share of the data, and is refused. */
#ifndef STK_IR_LOST_UPDATES_H
#define STK_IR_LOST_UPDATES_H

#include "ir/graph.h"

/* Fails if a result comes from such state with no collective in between. State is what a loop
 * around an infeed carries, or an array that is a parameter, once it is updated element by element.
 */
stk_status stk_check_no_update_is_lost(const stk_region *main);

#endif
