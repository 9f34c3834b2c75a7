#include "runtime/queues/infeed.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/util.h"
#include "runtime/host/float_mode.h"

struct stk_infeed {
  stk_queue queue;
  int width;
  atomic_bool paused;
  _Atomic int64_t taken, waiting_ns;
  /* Under the lock: */
  stk_feed_source *source;
  bool has_next; /* it is `failure`, else the element of `next_owner`, else the end */
  stk_status failure;
  stk_ref *next_owner; /* the source's reference */
  stk_ref *last_owner; /* ours */
  stk_feed_tensor *next, *last;
  stk_feed_tensor tensors[];
};

static void drop_source(stk_infeed *infeed) {
  if (infeed->source) infeed->source->destroy(infeed->source);
  stk_status_free(infeed->failure);
  stk_release(infeed->last_owner);
  infeed->source = NULL;
  infeed->failure = STK_OK;
  infeed->next_owner = infeed->last_owner = NULL;
  infeed->has_next = false;
  infeed->taken = infeed->waiting_ns = 0;
}

static void destroy(stk_ref *ref) {
  stk_infeed *infeed = (stk_infeed *)ref;
  drop_source(infeed);
  pthread_mutex_destroy(&infeed->queue.lock);
  stk_free(infeed);
}

stk_status stk_infeed_create(int width, stk_infeed **out) {
  stk_infeed *infeed = *out =
      stk_calloc(1, sizeof *infeed + 2 * (size_t)width * sizeof(stk_feed_tensor));
  if (!infeed) return stk_out_of_memory();
  infeed->width = width;
  infeed->next = infeed->tensors;
  infeed->last = infeed->tensors + width;
  stk_queue_open(&infeed->queue, STK_INFEED, destroy);
  return STK_OK;
}

int stk_infeed_width(const stk_infeed *infeed) { return infeed->width; }

/* Another reader may be waiting for the source with the lock held. */
static stk_status lock(stk_infeed *infeed, stk_host *host) {
  STK_TRY(stk_queue_check_process(&infeed->queue));
  if (pthread_mutex_trylock(&infeed->queue.lock) == 0) return STK_OK;
  for (;;) {
    struct timespec deadline = stk_queue_deadline();
    if (pthread_mutex_timedlock(&infeed->queue.lock, &deadline) == 0) return STK_OK;
    STK_TRY(stk_host_poll(host));
  }
}

static void unlock(stk_infeed *infeed) { pthread_mutex_unlock(&infeed->queue.lock); }

stk_status stk_infeed_restart(stk_infeed *infeed, stk_feed_source *source, stk_host *host) {
  if (!source && infeed->queue.inherited) return STK_OK;
  stk_status status = lock(infeed, host);
  if (status) {
    if (source) source->destroy(source);
    return status;
  }
  drop_source(infeed);
  infeed->source = source;
  unlock(infeed);
  return STK_OK;
}

/* The waiter runs the source's jobs, whose results must not depend on a program's float mode. */
static bool wait_for_source(stk_infeed *infeed) {
  if (infeed->source->wait(infeed->source, 0)) return true;
  uint64_t mode = stk_keep_subnormals();
  int64_t start = stk_now_ns();
  bool ready = infeed->source->wait(infeed->source, STK_QUEUE_WAIT_NS);
  infeed->waiting_ns += stk_now_ns() - start;
  stk_set_float_mode(mode);
  return ready;
}

/* After a success the lock is held, and `has_next` is set unless a pause was heeded. The host is
 * polled without the lock, since it may run code that uses this queue. */
static stk_status lock_at_next(stk_infeed *infeed, stk_host *host, bool heed_pause) {
  for (;;) {
    STK_TRY(lock(infeed, host));
    if (infeed->has_next || (heed_pause && infeed->paused)) return STK_OK;
    if (!infeed->source) {
      unlock(infeed);
      return stk_fail(STK_FAILED_PRECONDITION, "the infeed queue is closed");
    }
    if (wait_for_source(infeed)) {
      infeed->failure = infeed->source->next(infeed->source, infeed->next, &infeed->next_owner);
      infeed->has_next = true;
      return STK_OK;
    }
    unlock(infeed);
    STK_TRY(stk_host_poll(host));
  }
}

static stk_status take_failure(stk_infeed *infeed) {
  stk_status failure = infeed->failure;
  infeed->failure = STK_OK;
  if (failure) infeed->has_next = false;
  return failure;
}

stk_status stk_infeed_peek(stk_infeed *infeed, stk_host *host, stk_feed_tensor *tensors,
                           stk_ref **owner) {
  *owner = NULL;
  STK_TRY(lock_at_next(infeed, host, false));
  stk_status status = take_failure(infeed);
  if (!status) *owner = stk_retain(infeed->next_owner);
  for (int i = 0; *owner && i < infeed->width; i++) tensors[i] = infeed->next[i];
  unlock(infeed);
  return status;
}

static void advance(stk_infeed *infeed) {
  if (infeed->last_owner != infeed->next_owner) {
    stk_release(infeed->last_owner);
    infeed->last_owner = stk_retain(infeed->next_owner);
  }
  stk_feed_tensor *spare = infeed->last;
  infeed->last = infeed->next;
  infeed->next = spare;
  infeed->has_next = false;
  infeed->taken++;
}

stk_status stk_infeed_take(stk_infeed *infeed, stk_host *host,
                           stk_status (*accept)(void *context, const stk_feed_tensor *tensors,
                                                stk_ref *owner),
                           void *context) {
  STK_TRY(lock_at_next(infeed, host, false));
  stk_status status = take_failure(infeed);
  if (!status && !infeed->next_owner)
    status = stk_fail(STK_OUT_OF_RANGE, "the dataset ended after %" PRId64 " elements",
                      (int64_t)infeed->taken);
  if (!status) status = accept(context, infeed->next, infeed->next_owner);
  if (!status) advance(infeed);
  unlock(infeed);
  return status;
}

stk_status stk_infeed_continues(stk_infeed *infeed, stk_host *host, bool *out) {
  STK_TRY(lock_at_next(infeed, host, true));
  *out = infeed->has_next && !infeed->paused && !infeed->failure && infeed->next_owner;
  for (int i = 0; *out && infeed->last_owner && i < infeed->width; i++)
    *out = stk_shape_equal(infeed->next[i].shape, infeed->last[i].shape);
  unlock(infeed);
  return STK_OK;
}

stk_status stk_infeed_has_more(stk_infeed *infeed, stk_host *host, bool *out) {
  STK_TRY(lock_at_next(infeed, host, false));
  *out = infeed->failure || infeed->next_owner;
  unlock(infeed);
  return STK_OK;
}

stk_status stk_infeed_save(stk_infeed *infeed, stk_host *host, stk_chunk **out, int64_t *size) {
  STK_TRY(lock(infeed, host));
  bool looked_ahead = infeed->has_next && (infeed->next_owner || infeed->failure);
  stk_status status = STK_OK;
  if (!infeed->source || !infeed->source->save)
    status = stk_fail(STK_FAILED_PRECONDITION, "a closed or synthetic infeed queue has no state");
  else if (looked_ahead)
    status = stk_fail(STK_FAILED_PRECONDITION, "an element has been read, but not taken");
  else
    status = infeed->source->save(infeed->source, out, size);
  unlock(infeed);
  return status;
}

void stk_infeed_pause(stk_infeed *infeed, bool paused) { infeed->paused = paused; }

stk_infeed_counters stk_infeed_read_counters(const stk_infeed *infeed) {
  return (stk_infeed_counters){infeed->taken, infeed->waiting_ns};
}
