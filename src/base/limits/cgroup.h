/* The limits that a container or a batch system sets on this process, in cgroup v1 or v2. A limit
 * on any ancestor of its group binds too. /proc and /sys are looked for under `root`. */
#ifndef STK_BASE_LIMITS_CGROUP_H
#define STK_BASE_LIMITS_CGROUP_H

#include <stdint.h>

/* The CPU quota, rounded up to whole cores, or INT_MAX. */
int64_t stk_cgroup_cores(const char *root);

/* The memory limit in bytes, or INT64_MAX. */
int64_t stk_cgroup_memory(const char *root);

/* What is left of it, or INT64_MAX. Cached files count as free, since the kernel drops them first.
 */
int64_t stk_cgroup_memory_left(const char *root);

#endif
