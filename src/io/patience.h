/* How a thread that waits on a store is told to give up. */
#ifndef STK_IO_PATIENCE_H
#define STK_IO_PATIENCE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

enum { STK_PATIENCE_NS = 50000000 };

/* Until a call with NULL, this thread's waits ask `should_stop` every STK_PATIENCE_NS, with no lock
 * held, and fail as cancelled once it agrees. */
void stk_patience_set(bool (*should_stop)(void *context), void *context);

stk_status stk_patience_check(void);

/* Until a time of stk_now_ns. */
stk_status stk_patience_sleep(int64_t until_ns);

#endif
