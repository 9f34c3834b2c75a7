#include "platform/spare_threads.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "base/memory.h"
#include "base/util.h"
#include "platform/cores.h"

struct stk_spare_thread {
  sem_t started, ended;
  void (*run)(void *argument);
  void *argument;
  stk_spare_thread *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static stk_spare_thread *idle;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static void forget_after_fork(void) {
  idle = NULL;
  drop_lock();
}

static void watch_forks(void) { pthread_atfork(take_lock, drop_lock, forget_after_fork); }

/* The spin bridges the gap between two steps, since a wake-up costs tens of microseconds. */
static void await(sem_t *signal) {
  enum { SPIN_NS = 200000 };
  for (int64_t deadline = stk_now_ns() + SPIN_NS; stk_now_ns() < deadline; sched_yield())
    if (sem_trywait(signal) == 0) return;
  while (sem_wait(signal) != 0) continue;
}

static void *serve(void *argument) {
  stk_spare_thread *self = argument;
  pthread_setname_np(pthread_self(), "stoker-unit");
  for (;;) {
    await(&self->started);
    self->run(self->argument);
    sem_post(&self->ended);
  }
  return NULL;
}

/* Signals stay with the host's own threads, and a pin with the caller. */
static int launch(stk_spare_thread *thread) {
  pthread_attr_t attributes;
  int error = pthread_attr_init(&attributes);
  if (error) return error;
  cpu_set_t cores;
  if (stk_cores_before_pin(&cores)) pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t id;
  error = pthread_create(&id, &attributes, serve, thread);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

static stk_status find_thread(stk_spare_thread **out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  take_lock();
  *out = idle;
  if (idle) idle = idle->next;
  drop_lock();
  if (*out) return STK_OK;
  stk_spare_thread *thread = stk_calloc(1, sizeof *thread);
  if (!thread) return stk_out_of_memory();
  sem_init(&thread->started, 0, 0);
  sem_init(&thread->ended, 0, 0);
  if (launch(thread)) {
    stk_free(thread);
    return stk_fail(STK_RESOURCE_EXHAUSTED, "cannot start a thread for a unit");
  }
  *out = thread;
  return STK_OK;
}

stk_status stk_spare_thread_start(void (*run)(void *argument), void *argument,
                                  stk_spare_thread **out) {
  STK_TRY(find_thread(out));
  (*out)->run = run;
  (*out)->argument = argument;
  sem_post(&(*out)->started);
  return STK_OK;
}

void stk_spare_thread_join(stk_spare_thread *thread) {
  await(&thread->ended);
  take_lock();
  thread->next = idle;
  idle = thread;
  drop_lock();
}
