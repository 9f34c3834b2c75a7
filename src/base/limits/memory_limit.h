/* How much memory the process may have. Past a cgroup's limit malloc still succeeds, and the kernel
 * kills the process when it writes there; so the heap asks here first. Any thread may call. */
#ifndef STK_BASE_LIMITS_MEMORY_LIMIT_H
#define STK_BASE_LIMITS_MEMORY_LIMIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The cgroup's limit, or else the machine's memory and swap, as they were at the first call. */
int64_t stk_memory_limit(void);

/* Whether that is a cgroup's. */
bool stk_memory_is_confined(void);

/* Whether so many more bytes fit under the cgroup's limit, with a margin for the rest of the
 * process. Small requests always do, so that a failure can be reported. */
bool stk_memory_admits(size_t size);

#endif
