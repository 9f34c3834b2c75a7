#include "platform/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/util.h"

/* Long enough to bridge the serial gaps inside a step, since a wake-up costs tens of
 * microseconds; short enough that an idle process takes no CPU to speak of. */
enum { SPIN_NS = 200000, SPINS_PER_CHECK = 64 };

/* A job offers a seat to each tile that it wants. A worker comes back to the seat that it had last,
 * and so to the data in its cache, and no two workers write to one cache line. */
typedef enum { EMPTY, OFFERED, TAKEN, AWAITED } seat_state;
typedef struct {
  _Alignas(STK_CACHE_LINE) atomic_int state;
} seat;

struct stk_pool {
  /* The current job. Whoever has taken a seat may read it: it lasts until the seat is empty. */
  _Alignas(STK_CACHE_LINE) atomic_int width; /* its seats, of which the first is the caller's */
  int count, callers_core;
  void (*part)(void *context, int index);
  void *context;
  seat *seats;

  _Alignas(STK_CACHE_LINE) atomic_bool job_open; /* one job at a time */
  atomic_int awake;                              /* workers that are not waiting on `wake` */
  atomic_int in_tasks;
  atomic_int queued;

  pthread_mutex_t lock; /* guards the rest */
  pthread_cond_t wake;
  stk_task *first, *last;
  bool stopping;
  int tiles, started;
  pthread_t *threads;
  cpu_set_t cores; /* empty unless the pool is pinned */
  stk_pool *next_pool;
};

static pthread_mutex_t all_pools_lock = PTHREAD_MUTEX_INITIALIZER;
static stk_pool *all_pools;

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static bool take(seat *s) {
  int offered = OFFERED;
  return atomic_load(&s->state) == OFFERED &&
         atomic_compare_exchange_strong(&s->state, &offered, TAKEN);
}

static void run_seat(stk_pool *pool, int number) {
  for (int i = number, width = atomic_load(&pool->width); i < pool->count; i += width)
    pool->part(pool->context, i);
}

/* The first seat that is offered, from `own` on; or 0. */
static int offered_seat(stk_pool *pool, int own) {
  int width = atomic_load(&pool->job_open) ? atomic_load(&pool->width) : 0;
  for (int i = 0; i < width; i++)
    if (atomic_load(&pool->seats[(own + i) % width].state) == OFFERED) return (own + i) % width;
  return 0;
}

typedef struct {
  int seat;
  int64_t next_move_ns;
} worker;

/* The kernel tends to wake a thread on its waker's core, and may leave the two there for long. */
static void avoid_caller(stk_pool *pool, worker *self) {
  enum { PAUSE_NS = 1000000 };
  if (sched_getcpu() != pool->callers_core || stk_now_ns() < self->next_move_ns) return;
  stk_leave_core(pool->callers_core, pool->tiles);
  self->next_move_ns = stk_now_ns() + PAUSE_NS;
}

static bool run_own_seat(stk_pool *pool, worker *self) {
  seat *s = &pool->seats[self->seat];
  if (!take(s)) return false;
  avoid_caller(pool, self);
  run_seat(pool, self->seat);
  if (atomic_exchange(&s->state, EMPTY) == AWAITED)
    syscall(SYS_futex, &s->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
  return true;
}

static bool change_seat(stk_pool *pool, worker *self) {
  int number = offered_seat(pool, self->seat);
  if (number) self->seat = number;
  return number != 0;
}

/* A caller that sleeps frees its core for a worker that another process has held up. */
static void await_seat(seat *s) {
  int64_t deadline = 0;
  for (int spins = 1; atomic_load(&s->state) != EMPTY; spins++) {
    relax();
    if (spins < SPINS_PER_CHECK) continue;
    spins = 0;
    if (!deadline) deadline = stk_now_ns() + SPIN_NS;
    if (stk_now_ns() < deadline) continue;
    int taken = TAKEN;
    atomic_compare_exchange_strong(&s->state, &taken, AWAITED);
    syscall(SYS_futex, &s->state, FUTEX_WAIT_PRIVATE, AWAITED, NULL, NULL, 0);
  }
}

static bool task_may_start(stk_pool *pool) {
  return atomic_load(&pool->queued) > 0 &&
         atomic_load(&pool->in_tasks) + atomic_load(&pool->job_open) < pool->tiles;
}

static void unlink_task(stk_pool *pool, stk_task *before, stk_task *task) {
  *(before ? &before->next : &pool->first) = task->next;
  if (pool->last == task) pool->last = before;
  atomic_fetch_sub(&pool->queued, 1);
}

static bool run_one_task(stk_pool *pool) {
  if (!task_may_start(pool)) return false;
  pthread_mutex_lock(&pool->lock);
  stk_task *task = pool->first;
  if (task) {
    unlink_task(pool, NULL, task);
    atomic_fetch_add(&pool->in_tasks, 1);
  }
  pthread_mutex_unlock(&pool->lock);
  if (!task) return false;
  task->run(task);
  atomic_fetch_sub(&pool->in_tasks, 1);
  return true;
}

/* One core is left to the caller, so the worker that would fill the machine does not spin. */
static bool spin_for_work(stk_pool *pool, worker *self) {
  int64_t deadline = stk_now_ns() + SPIN_NS;
  while (atomic_load(&pool->awake) < pool->tiles && stk_now_ns() < deadline) {
    for (int i = 0; i < SPINS_PER_CHECK; i++) {
      if (atomic_load(&pool->seats[self->seat].state) == OFFERED || task_may_start(pool))
        return true;
      relax();
    }
    if (change_seat(pool, self)) return true;
    sched_yield();
  }
  return false;
}

/* Returns false when the pool stops. `awake` falls before the last look for work, and a waker
 * publishes work before it reads `awake`; both are sequentially consistent, so one of the two sees
 * the other and no wake-up is lost. */
static bool sleep_for_work(stk_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  atomic_fetch_sub(&pool->awake, 1);
  if (!pool->stopping && !offered_seat(pool, 0) && !task_may_start(pool))
    pthread_cond_wait(&pool->wake, &pool->lock);
  atomic_fetch_add(&pool->awake, 1);
  bool running = !pool->stopping;
  pthread_mutex_unlock(&pool->lock);
  return running;
}

static void *work(void *argument) {
  stk_pool *pool = argument;
  pthread_setname_np(pthread_self(), "stoker-tile");
  if (CPU_COUNT(&pool->cores)) stk_pin_thread(&pool->cores);
  worker self = {0};
  for (bool fresh = true;;) { /* it has not just left a seat, so any that is offered will do */
    if (fresh) change_seat(pool, &self);
    fresh = false;
    if (run_own_seat(pool, &self)) continue;
    fresh = run_one_task(pool);
    if (fresh || spin_for_work(pool, &self)) continue;
    if (!sleep_for_work(pool)) return NULL;
    fresh = true;
  }
}

/* A worker blocks all signals, and does not inherit the cores to which its starter is pinned for
 * the moment. Called with the lock held. */
static void start_worker(stk_pool *pool) {
  sigset_t all, previous;
  pthread_attr_t attributes;
  cpu_set_t cores;
  if (pthread_attr_init(&attributes) != 0) return;
  if (stk_cores_before_pin(&cores)) pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  if (pthread_create(&pool->threads[pool->started], &attributes, work, pool) == 0) {
    pool->started++;
    atomic_fetch_add(&pool->awake, 1);
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
}

/* Sees to it that `wanted` workers are awake, as far as there are tiles. */
static void wake_workers(stk_pool *pool, int wanted) {
  wanted = (int)stk_min(wanted, pool->tiles);
  if (atomic_load(&pool->awake) >= wanted) return;
  pthread_mutex_lock(&pool->lock);
  int awake = atomic_load(&pool->awake);
  int sleeping = pool->started - awake;
  for (int i = 0; i < wanted - awake; i++) {
    if (i < sleeping)
      pthread_cond_signal(&pool->wake);
    else if (pool->threads)
      start_worker(pool);
  }
  pthread_mutex_unlock(&pool->lock);
}

static void wake_for_tasks(stk_pool *pool) {
  if (task_may_start(pool))
    wake_workers(pool, atomic_load(&pool->in_tasks) + atomic_load(&pool->queued));
}

void stk_pool_parallel(stk_pool *pool, int count, void (*part)(void *context, int index),
                       void *context) {
  if (count < 2 || pool->tiles < 2 || !pool->threads || atomic_exchange(&pool->job_open, true)) {
    for (int i = 0; i < count; i++) part(context, i);
    return;
  }
  int width = (int)stk_min(count, pool->tiles);
  pool->count = count;
  pool->part = part;
  pool->context = context;
  pool->callers_core = sched_getcpu();
  atomic_store_explicit(&pool->width, width, memory_order_release);
  for (int i = 1; i < width - 1; i++)
    atomic_store_explicit(&pool->seats[i].state, OFFERED, memory_order_release);
  atomic_store(&pool->seats[width - 1].state, OFFERED);
  wake_workers(pool, width - 1);
  run_seat(pool, 0);
  for (int i = 1; i < width; i++) {
    if (!take(&pool->seats[i])) continue;
    run_seat(pool, i);
    atomic_store(&pool->seats[i].state, EMPTY);
  }
  for (int i = 1; i < width; i++) await_seat(&pool->seats[i]);
  atomic_store(&pool->job_open, false);
  /* An awake worker comes round to the queue by itself. */
  if (atomic_load(&pool->awake) == 0) wake_for_tasks(pool);
}

stk_status stk_pool_submit(stk_pool *pool, stk_task *task) {
  pthread_mutex_lock(&pool->lock);
  if (pool->started == 0 && pool->threads) start_worker(pool);
  bool served = pool->started > 0;
  if (served) {
    task->next = NULL;
    *(pool->last ? &pool->last->next : &pool->first) = task;
    pool->last = task;
    atomic_fetch_add(&pool->queued, 1);
  }
  pthread_mutex_unlock(&pool->lock);
  if (!served) return stk_fail(STK_RESOURCE_EXHAUSTED, "cannot start a worker thread");
  wake_for_tasks(pool);
  return STK_OK;
}

bool stk_pool_cancel(stk_pool *pool, stk_task *task) {
  pthread_mutex_lock(&pool->lock);
  stk_task *before = NULL;
  stk_task *at = pool->first;
  for (; at && at != task; at = at->next) before = at;
  if (at) unlink_task(pool, before, at);
  pthread_mutex_unlock(&pool->lock);
  return at != NULL;
}

static void reset(stk_pool *pool) {
  *pool = (stk_pool){.tiles = pool->tiles,
                     .seats = pool->seats,
                     .threads = pool->threads,
                     .cores = pool->cores,
                     .next_pool = pool->next_pool};
  if (pool->seats) memset(pool->seats, 0, (size_t)pool->tiles * sizeof(seat));
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->wake, NULL);
}

static void lock_all_pools(void) { pthread_mutex_lock(&all_pools_lock); }
static void unlock_all_pools(void) { pthread_mutex_unlock(&all_pools_lock); }

static void reset_after_fork(void) {
  for (stk_pool *pool = all_pools; pool; pool = pool->next_pool) reset(pool);
  unlock_all_pools();
}

static void watch_forks(void) {
  pthread_atfork(lock_all_pools, unlock_all_pools, reset_after_fork);
}

/* Without memory for `threads` the pool still works, on its callers alone. */
static void initialise(stk_pool *pool, int tiles) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pool->tiles = tiles;
  CPU_ZERO(&pool->cores);
  pool->seats = stk_malloc_aligned((size_t)tiles * sizeof(seat));
  pool->threads = pool->seats ? stk_calloc((size_t)tiles, sizeof *pool->threads) : NULL;
  lock_all_pools();
  pool->next_pool = all_pools;
  reset(pool);
  all_pools = pool;
  unlock_all_pools();
}

stk_status stk_pool_create(int tiles, stk_pool **out) {
  *out = NULL;
  if (tiles < 1) return stk_fail(STK_INVALID_ARGUMENT, "a pool needs a tile, not %d", tiles);
  stk_pool *pool = stk_malloc_aligned(sizeof *pool);
  if (!pool) return stk_out_of_memory();
  initialise(pool, tiles);
  if (!pool->threads) {
    stk_pool_destroy(pool);
    return stk_out_of_memory();
  }
  *out = pool;
  return STK_OK;
}

void stk_pool_pin(stk_pool *pool, const cpu_set_t *cores) { pool->cores = *cores; }

void stk_pool_destroy(stk_pool *pool) {
  if (!pool) return;
  lock_all_pools();
  stk_pool **link = &all_pools;
  while (*link != pool) link = &(*link)->next_pool;
  *link = pool->next_pool;
  unlock_all_pools();
  pthread_mutex_lock(&pool->lock);
  pool->stopping = true;
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
  for (int i = 0; i < pool->started; i++) pthread_join(pool->threads[i], NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->lock);
  stk_free(pool->threads);
  stk_free(pool->seats);
  stk_free(pool);
}

static stk_pool shared;

static void initialise_shared(void) { initialise(&shared, stk_usable_cores()); }

stk_pool *stk_shared_pool(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialise_shared);
  return &shared;
}

int stk_pool_tiles(const stk_pool *pool) { return pool->tiles; }
