/* Events. Work is done, or has failed, when its call returns; so the only events that are ever
 * pending say when borrowed host memory is free again, and none carries an error. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "pjrt/plugin.h"

typedef struct waiter {
  pjrt_callback callback;
  void *context;
  struct waiter *next;
} waiter;

typedef struct {
  atomic_bool ready; /* set under the lock */
  atomic_int references;
  waiter *waiters;
} event;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t some_event_finished = PTHREAD_COND_INITIALIZER;
static event always_ready = {.ready = true};

void *stk_pjrt_ready_event(void) { return &always_ready; }

void *stk_pjrt_pending_event(void) {
  event *pending = stk_calloc(1, sizeof *pending);
  if (pending) atomic_init(&pending->references, 2);
  return pending;
}

void stk_pjrt_destroy_event(void *handle) {
  event *self = handle;
  if (self && self != &always_ready && atomic_fetch_sub(&self->references, 1) == 1) stk_free(self);
}

void stk_pjrt_finish_event(void *handle) {
  event *self = handle;
  pthread_mutex_lock(&lock);
  atomic_store(&self->ready, true);
  pthread_cond_broadcast(&some_event_finished);
  pthread_mutex_unlock(&lock);
  for (waiter *each = self->waiters, *next; each; each = next) {
    next = each->next;
    each->callback(STK_OK, each->context);
    stk_free(each);
  }
  stk_pjrt_destroy_event(self);
}

static stk_status destroy(pjrt_self_args *args) {
  stk_pjrt_destroy_event(args->self);
  return STK_OK;
}

static stk_status is_ready(pjrt_flag_args *args) {
  args->answer = atomic_load(&((event *)args->self)->ready);
  return STK_OK;
}

static stk_status await(pjrt_self_args *args) {
  event *self = args->self;
  pthread_mutex_lock(&lock);
  while (!atomic_load(&self->ready)) pthread_cond_wait(&some_event_finished, &lock);
  pthread_mutex_unlock(&lock);
  return STK_OK;
}

static stk_status on_ready(pjrt_on_ready_args *args) {
  event *self = args->self;
  if (!atomic_load(&self->ready)) {
    waiter *added = stk_malloc(sizeof *added);
    if (!added) return stk_out_of_memory();
    pthread_mutex_lock(&lock);
    bool pending = !atomic_load(&self->ready);
    if (pending) {
      *added = (waiter){args->callback, args->context, self->waiters};
      self->waiters = added;
    }
    pthread_mutex_unlock(&lock);
    if (pending) return STK_OK;
    stk_free(added);
  }
  args->callback(STK_OK, args->context);
  return STK_OK;
}

void stk_pjrt_add_events(pjrt_api *api) {
  PJRT_SET(api, PJRT_Event_Destroy, destroy);
  PJRT_SET(api, PJRT_Event_IsReady, is_ready);
  PJRT_SET(api, PJRT_Event_Error, stk_pjrt_succeed);
  PJRT_SET(api, PJRT_Event_Await, await);
  PJRT_SET(api, PJRT_Event_OnReady, on_ready);
}
