/* Runs a dataset. An iterator starts to read ahead as soon as it is made, within fixed bounds,
 * except in a generator (demand.h). One thread at a time may use it; none of its calls needs
 * Python. It does not survive a fork: the child gets a failure from it, and can make iterators of
 * its own. */
#ifndef STK_DATA_ITERATOR_ITERATOR_H
#define STK_DATA_ITERATOR_ITERATOR_H

#include "data/iterator/stage.h"

typedef struct stk_iterator stk_iterator;

/* Element `index` of `block`, or the end if that is NULL. Borrowed until the iterator's next call;
 * to keep a tensor longer, retain its column's chunk, and to keep strings, the block. */
typedef struct {
  stk_block *block;
  int64_t index;
} stk_element;

/* A trial draws the numbers of a first iteration, and does not count as one. */
typedef enum { STK_TRIAL, STK_NEXT_ITERATION } stk_iterator_use;

stk_status stk_iterator_create(stk_dataset *dataset, stk_iterator_use use, stk_pool *pool,
                               stk_iterator **out);

/* One that goes on where the iterator that gave `state` was, in any process. The dataset must have
 * been built alike; it takes over that one's unseeded orders, for its later iterations too. It
 * looks at the plan's files, which may block. */
stk_status stk_iterator_restore(stk_dataset *dataset, stk_bytes state, stk_pool *pool,
                                stk_iterator **out);
void stk_iterator_destroy(stk_iterator *iterator);

/* Fails in the child of a fork, for an iterator of the parent's. Any thread may call. */
stk_status stk_iterator_check_process(const stk_iterator *iterator);

/* Whether stk_iterator_next would return at once. While it waits the caller works for the
 * pipeline, so it may overshoot the time by a job. A time of 0 only looks. */
bool stk_iterator_wait(stk_iterator *iterator, int64_t timeout_ns);

/* Waits for as long as it takes. After a failure the stream goes on with what follows it. */
stk_status stk_iterator_next(stk_iterator *iterator, stk_element *out);

/* The place after the last item that stk_iterator_next gave: the first *size bytes of *out, which
 * the caller releases. The first call looks at the plan's files, which may block; no other waits.
 */
stk_status stk_iterator_save(stk_iterator *iterator, stk_chunk **out, int64_t *size);

/* For a pool of I/O tiles: they do all the work, and a consumer that waits does none. */
void stk_iterator_spare_consumer(stk_iterator *iterator);

/* How many threads may work for it at once. */
int stk_iterator_threads(const stk_iterator *iterator);

/* How long its consumer has waited so far. */
int64_t stk_iterator_waited_ns(const stk_iterator *iterator);

/* Zeroes for a dataset that is not part of the plan, or has not started. */
stk_stage_counters stk_iterator_counters(stk_iterator *iterator, const stk_dataset *dataset);

#endif
