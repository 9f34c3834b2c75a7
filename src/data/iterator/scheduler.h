/* Who runs what for one iterator. There are two kinds of work:
 *
 * - Driving: all the bookkeeping of all stages. One thread drives at a time, so stages need no
 *   locks, and the order of elements cannot depend on threads. The driver never waits.
 * - Jobs: reading, parsing and whatever else costs time. Any number run at once.
 *
 * Both are done by short tasks on the pool, and by the consumer while it waits. The end of a job
 * calls for another drive. */
#ifndef STK_DATA_ITERATOR_SCHEDULER_H
#define STK_DATA_ITERATOR_SCHEDULER_H

#include <stdatomic.h>
#include <stdint.h>

#include "base/trace.h"
#include "platform/pool.h"

typedef struct stk_scheduler stk_scheduler;

/* Embed one, zeroed but for the first four fields. A job owns or retains all that `run` touches,
 * since it may outlive its stage and its iterator. */
typedef struct stk_job {
  void (*run)(struct stk_job *job); /* should take under a millisecond, unless it may block */
  void (*destroy)(struct stk_job *job);
  bool may_block;     /* on a network, a pipe or the GIL: it gets a thread instead of a tile */
  bool recurs;        /* it may block, and is often started again at once */
  int64_t elapsed_ns; /* of the last run */
  /* The scheduler's: */
  atomic_bool busy;
  bool abandoned;
  stk_site site;
  stk_scheduler *scheduler;
  struct stk_job *next;
} stk_job;

/* At most `tiles` threads work at once. `drive` returns whether it stopped early, with more to do.
 */
stk_status stk_scheduler_create(stk_pool *pool, int tiles, bool (*drive)(void *context),
                                void *context, stk_scheduler **out);

/* For the driver. */

/* In a profile, the jobs that start from now on count for this site. Returns the one before. */
stk_site stk_scheduler_charge(stk_scheduler *scheduler, stk_site site);

/* The job must not be busy. Hands off it until it no longer is. */
stk_status stk_job_start(stk_scheduler *scheduler, stk_job *job);

static inline bool stk_job_is_busy(const stk_job *job) {
  return atomic_load_explicit(&job->busy, memory_order_acquire);
}

/* Destroys the job: now, or when it returns if it is running. Accepts NULL. */
void stk_job_abandon(stk_job *job);

/* For the consumer, one thread at a time. */

/* Works or sleeps until ready(context) holds, which only a drive may bring about. Returns false if
 * the time ran out first. */
bool stk_scheduler_wait(stk_scheduler *scheduler, bool (*ready)(void *context), int64_t timeout_ns);

/* For a consumer that is not one of the pool's tiles: from now on it leaves the work to them. */
void stk_scheduler_spare_consumer(stk_scheduler *scheduler);

/* Calls for a drive, because the consumer has made room. A running job that may block can call it
 * too. */
void stk_scheduler_poke(stk_scheduler *scheduler);

/* Between these two the caller is the driver. */
void stk_scheduler_pause(stk_scheduler *scheduler);
void stk_scheduler_resume(stk_scheduler *scheduler);

/* Pause first, and abandon all jobs. Waits for those on tiles, but not for those that may block. */
void stk_scheduler_destroy(stk_scheduler *scheduler);

#endif
