/* Advisory locks that keep Stoker processes off each other's cores: a file for each core, which
 * the kernel unlocks when its holder ends. The caller keeps two threads from calling at once. */
#ifndef STK_PLATFORM_CORE_LOCKS_H
#define STK_PLATFORM_CORE_LOCKS_H

#include <sched.h>

#include "base/status.h"

/* Adds to the process's locks: all of these cores, or with STK_UNAVAILABLE none. */
stk_status stk_lock_cores(const char *folder, const cpu_set_t *cores);

/* Lets go of every lock but those on `kept` in this folder. */
void stk_unlock_other_cores(const char *folder, const cpu_set_t *kept);

/* The process that holds a core: 0 if none does, -1 if it is hidden from us. */
int stk_core_holder(const char *folder, int core);

#endif
