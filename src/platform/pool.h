/* The tiles: worker threads that serve both compute and input.
 *
 * Compute is fork-join, and the calling thread counts as a tile. Input is background tasks, which
 * start only while fewer threads than there are tiles are at work, so the two never oversubscribe
 * the machine. All calls are safe from any thread. Threads start at first use, and again in the
 * child of a fork, where the parent's queued tasks are dropped. */
#ifndef STK_PLATFORM_POOL_H
#define STK_PLATFORM_POOL_H

#include <stdbool.h>

#include "base/status.h"
#include "platform/cores.h"

typedef struct stk_pool stk_pool;

stk_status stk_pool_create(int tiles, stk_pool **out);

/* Keeps the pool's threads on these cores. Call it before the pool's first use. */
void stk_pool_pin(stk_pool *pool, const cpu_set_t *cores);

/* No call may be in progress and no task queued or running. */
void stk_pool_destroy(stk_pool *pool);

/* The process's pool, with a tile for each usable core. It is never destroyed. */
stk_pool *stk_shared_pool(void);

int stk_pool_tiles(const stk_pool *pool);

/* Calls part(context, i) for each i in [0, count), and returns when all are done.
 * Parts must not wait for each other: when no tile is free, the caller runs them all in turn. */
void stk_pool_parallel(stk_pool *pool, int count, void (*part)(void *context, int index),
                       void *context);

/* Embed one in the state that it works on. A task should return within about a millisecond and
 * must not wait for another task. `run` may free or resubmit its task. */
typedef struct stk_task {
  void (*run)(struct stk_task *task);
  struct stk_task *next; /* the pool's */
} stk_task;

/* Queues a task, first in, first out. Fails only if not one thread can be started. */
stk_status stk_pool_submit(stk_pool *pool, stk_task *task);

/* Takes a task back if it has not started. */
bool stk_pool_cancel(stk_pool *pool, stk_task *task);

#endif
