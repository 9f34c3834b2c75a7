#include "runtime/processes/courier.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/util.h"
#include "platform/spare_threads.h"
#include "runtime/queues/queue.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct {
  stk_spare_thread *thread;
  int claimed;
  atomic_bool is_awaited, is_cancelled;
  /* Under the lock: */
  stk_errand *errands[STK_MOST_ERRANDS];
  int given, done;
  bool is_dismissed;
  stk_status failure;
} courier;

/* MPI moves data only when it is asked, but asking all the time would take a tile's core. */
static stk_status rest(stk_host *host) {
  enum { NAP_NS = 100000 };
  (void)host;
  if (courier.is_cancelled) return stk_fail(STK_CANCELLED, "the run was interrupted");
  if (!courier.is_awaited) nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
  return STK_OK;
}

static void do_errands(void *unused) {
  (void)unused;
  pthread_mutex_lock(&lock);
  while (courier.done < courier.given || !courier.is_dismissed) {
    if (courier.done == courier.given) {
      pthread_cond_wait(&changed, &lock);
      continue;
    }
    int number = courier.done;
    stk_status failure = courier.failure;
    pthread_mutex_unlock(&lock);
    if (!failure) failure = courier.errands[number](number, &(stk_host){.poll = rest});
    pthread_mutex_lock(&lock);
    courier.failure = failure;
    courier.done++;
    pthread_cond_broadcast(&changed);
  }
  pthread_mutex_unlock(&lock);
}

int stk_errands_given(void) { return courier.given; }
int stk_errands_claimed(void) { return courier.claimed; }

stk_status stk_give_errand(stk_errand *errand) {
  if (!courier.thread) STK_TRY(stk_spare_thread_start(do_errands, NULL, &courier.thread));
  pthread_mutex_lock(&lock);
  courier.errands[courier.given++] = errand;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
  return STK_OK;
}

static stk_status await(int count, stk_host *host) {
  courier.is_awaited = true;
  for (;;) {
    struct timespec deadline = stk_queue_deadline();
    pthread_mutex_lock(&lock);
    if (courier.done < count) pthread_cond_timedwait(&changed, &lock, &deadline);
    bool is_done = courier.done >= count;
    stk_status failure = is_done && courier.failure ? stk_status_clone(courier.failure) : STK_OK;
    pthread_mutex_unlock(&lock);
    if (is_done) return failure;
    STK_TRY(stk_host_poll(host));
  }
}

static void join_courier(void) {
  pthread_mutex_lock(&lock);
  courier.is_dismissed = true;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
  stk_spare_thread_join(courier.thread);
  stk_status_free(courier.failure);
  memset(&courier, 0, sizeof courier);
}

stk_status stk_claim_errand(stk_host *host) {
  STK_TRY(await(courier.claimed + 1, host));
  if (++courier.claimed == courier.given) join_courier();
  return STK_OK;
}

void stk_dismiss_courier(stk_host *host) {
  if (!courier.thread) return;
  if (!host || !host->interrupted) stk_status_free(await(courier.given, host));
  courier.is_cancelled = true;
  join_courier();
}
