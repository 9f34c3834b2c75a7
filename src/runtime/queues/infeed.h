/* Hands a stream of elements to running programs. Nothing is copied: a program reads each element
 * in the memory where its source made it. Any thread may call, and a call that waits polls `host`,
 * which may be NULL. */
#ifndef STK_RUNTIME_QUEUES_INFEED_H
#define STK_RUNTIME_QUEUES_INFEED_H

#include "base/shape.h"
#include "io/memory/chunk.h"
#include "runtime/host/host.h"
#include "runtime/queues/queue.h"

typedef struct {
  stk_shape shape;
  const void *data;
} stk_feed_tensor;

/* Embed one as the first member. One thread at a time calls it. */
typedef struct stk_feed_source {
  /* Whether `next` would return at once. A time of 0 only looks. */
  bool (*wait)(struct stk_feed_source *source, int64_t timeout_ns);
  /* Lends the next element until the next call; retaining *owner keeps its data and its shapes. At
   * the end *owner is NULL. After a failure the stream goes on. */
  stk_status (*next)(struct stk_feed_source *source, stk_feed_tensor *tensors, stk_ref **owner);
  void (*destroy)(struct stk_feed_source *source);
  /* Its place after the last `next`, as the first *size bytes of a new chunk. Optional. */
  stk_status (*save)(struct stk_feed_source *source, stk_chunk **out, int64_t *size);
} stk_feed_source;

/* A source that repeats a copy of one element `count` times, or if that is negative for ever. */
stk_status stk_constant_source_create(const stk_feed_tensor *tensors, int width, int64_t count,
                                      stk_feed_source **out);

/* Starts with a stk_queue; end it with stk_queue_close. */
typedef struct stk_infeed stk_infeed;

/* For elements of `width` tensors. It has no source yet. */
stk_status stk_infeed_create(int width, stk_infeed **out);

int stk_infeed_width(const stk_infeed *infeed);

/* Takes over `source`, also on failure, in place of the one before. With NULL, reads fail. */
stk_status stk_infeed_restart(stk_infeed *infeed, stk_feed_source *source, stk_host *host);

/* Shows the next element without taking it. The caller releases *owner, which is NULL at the end.
 * If a failure is next, that is taken and returned. */
stk_status stk_infeed_peek(stk_infeed *infeed, stk_host *host, stk_feed_tensor *tensors,
                           stk_ref **owner);

/* Takes the next element, and shows it to `accept`, whose failure is returned and leaves it in the
 * queue. The end is OUT_OF_RANGE. */
stk_status stk_infeed_take(stk_infeed *infeed, stk_host *host,
                           stk_status (*accept)(void *context, const stk_feed_tensor *tensors,
                                                stk_ref *owner),
                           void *context);

/* Whether a loop can go on: next is an element with the shapes of the one before, and the queue is
 * not paused. A loop that asks ends with its state whole, whatever has happened to its input. */
stk_status stk_infeed_continues(stk_infeed *infeed, stk_host *host, bool *out);

/* Whether next is an element or a failure, and not the end. */
stk_status stk_infeed_has_more(stk_infeed *infeed, stk_host *host, bool *out);

/* Only stk_infeed_continues heeds it. Never waits. */
void stk_infeed_pause(stk_infeed *infeed, bool paused);

/* The source's place after the last element that was taken. */
stk_status stk_infeed_save(stk_infeed *infeed, stk_host *host, stk_chunk **out, int64_t *size);

/* Takes `count` elements and adds up their bytes. With `copy`, it also reads them all. */
stk_status stk_infeed_discard(stk_infeed *infeed, stk_host *host, int64_t count, bool copy,
                              int64_t *bytes);

typedef struct {
  int64_t taken;      /* elements */
  int64_t waiting_ns; /* for the source, during which the waiter may have worked for it */
} stk_infeed_counters;

/* Since the last restart. Never waits. */
stk_infeed_counters stk_infeed_read_counters(const stk_infeed *infeed);

#endif
