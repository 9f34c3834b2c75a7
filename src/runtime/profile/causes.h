/* Why a step is slow, as far as its plan shows. */
#ifndef STK_RUNTIME_PROFILE_CAUSES_H
#define STK_RUNTIME_PROFILE_CAUSES_H

#include <stddef.h>

/* Profiles store these numbers. */
typedef enum {
  STK_NO_CAUSE,
  STK_EVALUATED,
  STK_BY_ELEMENT,
  STK_SHORT_ROWS,
  STK_SLOW_CAUSES
} stk_slow_cause;

struct stk_step;

/* Where an op and a type are the cause, it names the step after those. */
stk_slow_cause stk_find_slow_cause(const struct stk_step *step, char *name, size_t room);

#endif
