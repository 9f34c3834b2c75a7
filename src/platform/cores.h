/* The cores that the process may use, and how they share caches and memory. */
#ifndef STK_PLATFORM_CORES_H
#define STK_PLATFORM_CORES_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

/* The size of the affinity mask, capped by the cgroup's quota. */
int stk_usable_cores(void);

/* The level 2 cache of one of them, less what a usable sibling thread would take. */
int64_t stk_cache_bytes(void);

/* How long the process's living threads have been ready to run but had no core; 0 if not known. */
int64_t stk_waited_for_cores_ns(void);

/* Moves the calling thread off this core, if it may use `wanted` cores or more. */
void stk_leave_core(int id, int wanted);

/* Keeps the calling thread on these cores until the matching unpin. Pins nest; the first holds. */
void stk_pin_thread(const cpu_set_t *cores);
void stk_unpin_thread(void);

/* If the calling thread is pinned, gives the cores that it had before. */
bool stk_cores_before_pin(cpu_set_t *out);

typedef struct {
  int id;                    /* the kernel's number for it */
  int node, cache, physical; /* equal for those that share memory, a last cache, a physical core */
  int64_t level2_bytes;      /* 0 if it is not known */
} stk_core;

/* Sorted so that cores which share the most are neighbours. */
typedef struct {
  int count;
  stk_core items[CPU_SETSIZE];
} stk_cores;

/* Those in the affinity mask. */
void stk_read_cores(stk_cores *out);

/* The same for any mask, from a folder laid out like /sys/devices/system/cpu. */
void stk_describe_cores(const char *root, const cpu_set_t *allowed, stk_cores *out);

typedef struct {
  int first, count; /* positions in a stk_cores */
} stk_core_range;

/* Cuts a range into nearly equal shares, between nodes and caches where it can. With more shares
 * than cores, neighbouring shares have the same core. */
void stk_divide_cores(const stk_cores *cores, stk_core_range range, int shares,
                      stk_core_range *out);

#endif
