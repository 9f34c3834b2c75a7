/* When each buffer of a banded plan is in use. */
#ifndef STK_PLAN_LIFETIME_H
#define STK_PLAN_LIFETIME_H

#include "plan/plan.h"

typedef struct {
  int band, step;
  bool sliced; /* by every step of that band that uses the buffer */
} stk_moment;

typedef struct {
  bool used;
  stk_moment first, last;
} stk_lifetime;

/* By buffer id. */
stk_lifetime *stk_find_lifetimes(stk_arena *arena, const stk_plan *plan);

/* Whether `heir`, of the same size, may take the very memory of `old`: each byte of it is then
 * written only after its last reading. */
bool stk_may_overwrite(const stk_plan *plan, const stk_lifetime *lives, const stk_buffer *old,
                       const stk_buffer *heir);

#endif
