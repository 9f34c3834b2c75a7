#include "runtime/queues/queue.h"

#include <time.h>

static pthread_mutex_t open_queues_lock = PTHREAD_MUTEX_INITIALIZER;
static stk_queue *open_queues;
static uint32_t queues_opened;

static void lock_list(void) { pthread_mutex_lock(&open_queues_lock); }
static void unlock_list(void) { pthread_mutex_unlock(&open_queues_lock); }

/* The threads that filled the parent's queues, or held their locks, are gone. */
static void forget_after_fork(void) {
  for (; open_queues; open_queues = open_queues->next) open_queues->inherited = true;
  unlock_list();
}

static void watch_forks(void) { pthread_atfork(lock_list, unlock_list, forget_after_fork); }

void stk_queue_open(stk_queue *queue, stk_queue_kind kind, void (*destroy)(stk_ref *ref)) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  stk_ref_init(&queue->ref, destroy);
  pthread_mutex_init(&queue->lock, NULL);
  queue->kind = kind;
  lock_list();
  queue->number = (int32_t)(++queues_opened & INT32_MAX);
  queue->next = open_queues;
  open_queues = queue;
  unlock_list();
}

void stk_queue_close(stk_queue *queue) {
  lock_list();
  stk_queue **link = &open_queues;
  while (*link && *link != queue) link = &(*link)->next;
  stk_queue *found = *link;
  if (found) *link = found->next;
  unlock_list();
  stk_release(found);
}

stk_status stk_queue_check_process(const stk_queue *queue) {
  if (!queue->inherited) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "this queue was made before a fork; make a new one in the child process");
}

stk_status stk_queue_find(stk_queue_kind kind, int32_t number, stk_queue **out) {
  lock_list();
  stk_queue *queue = open_queues;
  while (queue && (queue->number != number || queue->kind != kind)) queue = queue->next;
  *out = stk_retain(queue);
  unlock_list();
  if (queue) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "the %s queue has been deleted, or was made in another process",
                  kind == STK_INFEED ? "infeed" : "outfeed");
}

struct timespec stk_queue_deadline(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  time.tv_nsec += STK_QUEUE_WAIT_NS;
  time.tv_sec += time.tv_nsec / 1000000000;
  time.tv_nsec %= 1000000000;
  return time;
}
