#include "data/iterator/scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "base/memory.h"
#include "base/util.h"

enum {
  TURN_NS = 500000,     /* a runner gives its tile back after this long */
  PRESENCE_NS = 500000, /* a consumer seen this recently is taken to be using a core */
  SPIN_NS = 100000,     /* a wake-up costs about as much as a job, so a short wait spins */
  GUEST_SPIN_NS = 2000000,
  LINGER_NS = 200000, /* about what starting a thread costs */
};

typedef struct {
  stk_task task;
  stk_scheduler *scheduler;
  bool active; /* queued on the pool, or running */
} runner;

struct stk_scheduler {
  stk_pool *pool; /* NULL once the owner has left */
  bool (*drive)(void *context);
  void *context;
  stk_site charged;          /* the driver's */
  atomic_uint changes;       /* counts what `changed` announces, for a consumer that spins */
  _Atomic(stk_job *) handed; /* to the thread that lingers; changed under the lock */

  pthread_mutex_t lock; /* guards the rest */
  pthread_cond_t changed;
  stk_job *first, *last;
  int queued;
  bool drive_due, driving, pause_due, consumer_waits, consumer_is_guest, destroyed;
  bool lingers; /* a thread that has finished a blocking job is waiting for another */
  int64_t consumer_seen_ns;
  int active_runners, working_runners, threads;
  int tiles;
  runner runners[];
};

static void lock(stk_scheduler *scheduler) { pthread_mutex_lock(&scheduler->lock); }
static void unlock(stk_scheduler *scheduler) { pthread_mutex_unlock(&scheduler->lock); }

/* All static functions from here to run_turn are called with the lock held. */

static bool may_drive(const stk_scheduler *scheduler) {
  return scheduler->drive_due && !scheduler->driving && !scheduler->pause_due;
}

static int runner_limit(const stk_scheduler *scheduler) {
  if (scheduler->consumer_is_guest) return scheduler->tiles;
  bool present =
      scheduler->consumer_waits || stk_now_ns() - scheduler->consumer_seen_ns < PRESENCE_NS;
  return (int)stk_max(scheduler->tiles - present, !scheduler->consumer_waits);
}

/* If the pool has no thread to give, the consumer does all the work when it waits. */
static void start_runners(stk_scheduler *scheduler) {
  int wanted = scheduler->working_runners + scheduler->queued + may_drive(scheduler);
  if (wanted <= scheduler->active_runners || scheduler->destroyed) return;
  wanted = (int)stk_min(wanted, runner_limit(scheduler));
  for (runner *idle = scheduler->runners; scheduler->active_runners < wanted; idle++) {
    if (idle->active) continue;
    stk_status refused = stk_pool_submit(scheduler->pool, &idle->task);
    idle->active = !refused;
    stk_status_free(refused);
    if (!idle->active) return;
    scheduler->active_runners++;
  }
}

static void announce(stk_scheduler *scheduler) {
  atomic_fetch_add_explicit(&scheduler->changes, 1, memory_order_relaxed);
  pthread_cond_broadcast(&scheduler->changed);
}

static void run_job(stk_scheduler *scheduler, stk_job *job) {
  unlock(scheduler);
  int64_t start = stk_now_ns();
  job->run(job);
  job->elapsed_ns = stk_now_ns() - start;
  if (job->site) {
    stk_trace_count(job->site, 0, job->elapsed_ns, 0);
    stk_trace_draw(job->site, start, start + job->elapsed_ns);
  }
  lock(scheduler);
  if (job->abandoned) {
    unlock(scheduler);
    job->destroy(job);
    lock(scheduler);
    return;
  }
  /* Release: the driver looks at `busy` without the lock, and then reads the job's results. */
  atomic_store_explicit(&job->busy, false, memory_order_release);
  scheduler->drive_due = true;
}

static bool unqueue(stk_scheduler *scheduler, const stk_job *job) {
  stk_job *before = NULL;
  stk_job *at = scheduler->first;
  for (; at && at != job; at = at->next) before = at;
  if (!at) return false;
  *(before ? &before->next : &scheduler->first) = at->next;
  if (scheduler->last == at) scheduler->last = before;
  scheduler->queued--;
  return true;
}

static bool work_once(stk_scheduler *scheduler) {
  if (may_drive(scheduler)) {
    scheduler->drive_due = false;
    scheduler->driving = true;
    unlock(scheduler);
    bool more = scheduler->drive(scheduler->context);
    lock(scheduler);
    scheduler->drive_due |= more;
    scheduler->driving = false;
    announce(scheduler);
    return true;
  }
  stk_job *job = scheduler->first;
  if (!job) return false;
  unqueue(scheduler, job);
  run_job(scheduler, job);
  return true;
}

static void run_turn(stk_task *task) {
  runner *self = (runner *)task;
  stk_scheduler *scheduler = self->scheduler;
  int64_t deadline = stk_now_ns() + TURN_NS;
  lock(scheduler);
  scheduler->working_runners++;
  while (scheduler->active_runners <= runner_limit(scheduler) && work_once(scheduler) &&
         stk_now_ns() < deadline)
    continue;
  scheduler->working_runners--;
  scheduler->active_runners--;
  self->active = false;
  start_runners(scheduler);
  announce(scheduler);
  unlock(scheduler);
}

stk_status stk_scheduler_create(stk_pool *pool, int tiles, bool (*drive)(void *context),
                                void *context, stk_scheduler **out) {
  stk_scheduler *scheduler = *out =
      stk_calloc(1, sizeof *scheduler + (size_t)tiles * sizeof(runner));
  if (!scheduler) return stk_out_of_memory();
  scheduler->pool = pool;
  scheduler->drive = drive;
  scheduler->context = context;
  scheduler->tiles = tiles;
  for (int i = 0; i < tiles; i++)
    scheduler->runners[i] = (runner){.task.run = run_turn, .scheduler = scheduler};
  pthread_mutex_init(&scheduler->lock, NULL);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&scheduler->changed, &monotonic);
  pthread_condattr_destroy(&monotonic);
  return STK_OK;
}

/* The last of the owner and the threads of blocking jobs frees the scheduler. */
static void unlock_and_leave(stk_scheduler *scheduler) {
  bool last = !scheduler->pool && !scheduler->threads;
  unlock(scheduler);
  if (!last) return;
  pthread_cond_destroy(&scheduler->changed);
  pthread_mutex_destroy(&scheduler->lock);
  stk_free(scheduler);
}

/* A generator without read-ahead is a job for each element, and one thread should serve them all.
 */
static stk_job *await_blocking_job(stk_scheduler *scheduler) {
  if (scheduler->lingers || scheduler->destroyed) return NULL;
  scheduler->lingers = true;
  unlock(scheduler);
  int64_t until = stk_now_ns() + LINGER_NS;
  while (!atomic_load(&scheduler->handed) && stk_now_ns() < until) sched_yield();
  lock(scheduler);
  scheduler->lingers = false;
  return atomic_exchange(&scheduler->handed, NULL);
}

static void *run_blocking_jobs(void *argument) {
  stk_job *job = argument;
  stk_scheduler *scheduler = job->scheduler;
  pthread_setname_np(pthread_self(), "stoker-wait");
  lock(scheduler);
  while (job) {
    bool recurs = job->recurs;
    run_job(scheduler, job);
    start_runners(scheduler);
    announce(scheduler);
    job = recurs ? await_blocking_job(scheduler) : NULL;
  }
  scheduler->threads--;
  unlock_and_leave(scheduler);
  return NULL;
}

/* Signals stay with the host's own threads. */
static stk_status start_thread(stk_scheduler *scheduler, stk_job *job) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  int error = pthread_create(&thread, NULL, run_blocking_jobs, job);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  if (error) return stk_fail(STK_RESOURCE_EXHAUSTED, "cannot start a thread");
  pthread_detach(thread);
  scheduler->threads++;
  return STK_OK;
}

stk_site stk_scheduler_charge(stk_scheduler *scheduler, stk_site site) {
  stk_site before = scheduler->charged;
  scheduler->charged = site;
  return before;
}

stk_status stk_job_start(stk_scheduler *scheduler, stk_job *job) {
  stk_status status = STK_OK;
  job->scheduler = scheduler;
  job->site = scheduler->charged;
  job->next = NULL;
  lock(scheduler);
  if (job->may_block && scheduler->lingers && !atomic_load(&scheduler->handed)) {
    atomic_store(&scheduler->handed, job);
  } else if (job->may_block) {
    status = start_thread(scheduler, job);
  } else {
    *(scheduler->last ? &scheduler->last->next : &scheduler->first) = job;
    scheduler->last = job;
    scheduler->queued++;
    start_runners(scheduler);
    announce(scheduler);
  }
  atomic_store_explicit(&job->busy, !status, memory_order_relaxed);
  unlock(scheduler);
  return status;
}

void stk_job_abandon(stk_job *job) {
  if (!job) return;
  bool running = false;
  if (stk_job_is_busy(job)) {
    stk_scheduler *scheduler = job->scheduler;
    lock(scheduler);
    running = job->abandoned = stk_job_is_busy(job) && !unqueue(scheduler, job);
    unlock(scheduler);
  }
  if (!running) job->destroy(job);
}

static void await_change(stk_scheduler *scheduler, int64_t deadline) {
  unsigned seen = atomic_load(&scheduler->changes);
  if (scheduler->working_runners || atomic_load(&scheduler->handed)) {
    unlock(scheduler);
    int64_t spin_until = stk_min(stk_now_ns() + SPIN_NS, deadline);
    while (atomic_load(&scheduler->changes) == seen && stk_now_ns() < spin_until) sched_yield();
    lock(scheduler);
  }
  struct timespec until = {deadline / 1000000000, deadline % 1000000000};
  if (atomic_load(&scheduler->changes) == seen)
    pthread_cond_timedwait(&scheduler->changed, &scheduler->lock, &until);
}

bool stk_scheduler_wait(stk_scheduler *scheduler, bool (*ready)(void *context),
                        int64_t timeout_ns) {
  int64_t deadline = stk_now_ns() + stk_min(timeout_ns, INT64_MAX / 2);
  /* A guest's core has nothing else to do, and each wake-up would take time from the tiles. */
  int64_t spin_until = stk_min(deadline, stk_now_ns() + GUEST_SPIN_NS);
  for (; scheduler->consumer_is_guest && stk_now_ns() < spin_until; sched_yield())
    if (ready(scheduler->context)) return true;
  lock(scheduler);
  scheduler->consumer_waits = true;
  while (!ready(scheduler->context) && stk_now_ns() < deadline)
    if ((scheduler->consumer_is_guest && scheduler->active_runners) || !work_once(scheduler))
      await_change(scheduler, deadline);
  scheduler->consumer_waits = false;
  scheduler->consumer_seen_ns = stk_now_ns();
  start_runners(scheduler);
  unlock(scheduler);
  return ready(scheduler->context);
}

void stk_scheduler_spare_consumer(stk_scheduler *scheduler) {
  lock(scheduler);
  scheduler->consumer_is_guest = true;
  start_runners(scheduler);
  unlock(scheduler);
}

void stk_scheduler_poke(stk_scheduler *scheduler) {
  lock(scheduler);
  scheduler->consumer_seen_ns = stk_now_ns();
  scheduler->drive_due = true;
  start_runners(scheduler);
  if (scheduler->consumer_waits) announce(scheduler);
  unlock(scheduler);
}

void stk_scheduler_pause(stk_scheduler *scheduler) {
  lock(scheduler);
  scheduler->pause_due = true;
  while (scheduler->driving) pthread_cond_wait(&scheduler->changed, &scheduler->lock);
  unlock(scheduler);
}

void stk_scheduler_resume(stk_scheduler *scheduler) {
  lock(scheduler);
  scheduler->pause_due = false;
  start_runners(scheduler);
  unlock(scheduler);
}

void stk_scheduler_destroy(stk_scheduler *scheduler) {
  lock(scheduler);
  scheduler->destroyed = true;
  for (int i = 0; i < scheduler->tiles; i++)
    if (scheduler->runners[i].active &&
        stk_pool_cancel(scheduler->pool, &scheduler->runners[i].task))
      scheduler->active_runners--;
  while (scheduler->active_runners) pthread_cond_wait(&scheduler->changed, &scheduler->lock);
  scheduler->pool = NULL;
  unlock_and_leave(scheduler);
}
