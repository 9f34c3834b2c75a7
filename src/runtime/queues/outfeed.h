/* Collects what running programs send to the host. A program never waits for the reader: the store
 * grows as needed. Any thread may call. */
#ifndef STK_RUNTIME_QUEUES_OUTFEED_H
#define STK_RUNTIME_QUEUES_OUTFEED_H

#include "io/memory/chunk.h"
#include "runtime/host/host.h"
#include "runtime/queues/queue.h"

typedef enum { STK_KEEP_ALL, STK_KEEP_LAST, STK_KEEP_NONE } stk_outfeed_mode;

/* Starts with a stk_queue; end it with stk_queue_close. */
typedef struct stk_outfeed stk_outfeed;

/* For entries of `width` tensors, each of so many bytes. */
stk_status stk_outfeed_create(stk_outfeed_mode mode, const int64_t *bytes, int width,
                              stk_outfeed **out);

int stk_outfeed_width(const stk_outfeed *outfeed);
int64_t stk_outfeed_tensor_bytes(const stk_outfeed *outfeed, int index);

/* Copies an entry in: each tensor is made of `count` equal parts, and parts[j][i] is part j of
 * tensor i. The run counts as a writer until its host, if it has one, finishes. */
stk_status stk_outfeed_put_parts(stk_outfeed *outfeed, stk_host *host,
                                 const void *const *const *parts, int count);

static inline stk_status stk_outfeed_put(stk_outfeed *outfeed, stk_host *host,
                                         const void *const *tensors) {
  return stk_outfeed_put_parts(outfeed, host, &tensors, 1);
}

/* Removes all entries, after waiting for the writers if `wait` is set. Column i then holds tensor i
 * of each, oldest first; the caller releases the columns, which are NULL if there is no entry. */
stk_status stk_outfeed_drain(stk_outfeed *outfeed, bool wait, stk_host *host, stk_chunk **columns,
                             int64_t *count);

#endif
