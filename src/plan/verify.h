/* Checks of what every pass must keep true. A failure is a fault of the compiler's. */
#ifndef STK_PLAN_VERIFY_H
#define STK_PLAN_VERIFY_H

#include "plan/plan.h"

/* Of the plan's bands, or while it has none, of these steps: that each stays within its buffers,
 * reads only what has been written, and shares a band only with steps that are cut alike. Once the
 * buffers are `placed`, also that two in use at once share no memory. Allocates from `arena`. */
stk_status stk_verify_plan(stk_arena *arena, const stk_plan *plan, const stk_steps *steps,
                           bool placed);

#endif
