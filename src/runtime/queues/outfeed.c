#include "runtime/queues/outfeed.h"

#include <string.h>

#include "base/util.h"

typedef struct {
  int64_t bytes; /* an entry */
  stk_chunk *chunk;
} column;

struct stk_outfeed {
  stk_queue queue;
  stk_outfeed_mode mode;
  int width;
  /* Under the lock: */
  pthread_cond_t writer_left;
  int writers;
  int64_t count;
  column columns[];
};

static void destroy(stk_ref *ref) {
  stk_outfeed *outfeed = (stk_outfeed *)ref;
  for (int i = 0; i < outfeed->width; i++) stk_release(outfeed->columns[i].chunk);
  pthread_cond_destroy(&outfeed->writer_left);
  pthread_mutex_destroy(&outfeed->queue.lock);
  stk_free(outfeed);
}

stk_status stk_outfeed_create(stk_outfeed_mode mode, const int64_t *bytes, int width,
                              stk_outfeed **out) {
  stk_outfeed *outfeed = *out = stk_calloc(1, sizeof *outfeed + (size_t)width * sizeof(column));
  if (!outfeed) return stk_out_of_memory();
  outfeed->mode = mode;
  outfeed->width = width;
  for (int i = 0; i < width; i++) outfeed->columns[i].bytes = bytes[i];
  pthread_cond_init(&outfeed->writer_left, NULL);
  stk_queue_open(&outfeed->queue, STK_OUTFEED, destroy);
  return STK_OK;
}

int stk_outfeed_width(const stk_outfeed *outfeed) { return outfeed->width; }

int64_t stk_outfeed_tensor_bytes(const stk_outfeed *outfeed, int index) {
  return outfeed->columns[index].bytes;
}

static void lock(stk_outfeed *outfeed) { pthread_mutex_lock(&outfeed->queue.lock); }
static void unlock(stk_outfeed *outfeed) { pthread_mutex_unlock(&outfeed->queue.lock); }

static void leave(void *object) {
  stk_outfeed *outfeed = object;
  lock(outfeed);
  outfeed->writers--;
  pthread_cond_broadcast(&outfeed->writer_left);
  unlock(outfeed);
  stk_release(outfeed);
}

static stk_status join(stk_outfeed *outfeed, stk_host *host) {
  if (!host || stk_host_holds(host, outfeed)) return STK_OK;
  lock(outfeed);
  outfeed->writers++;
  unlock(outfeed);
  return stk_host_hold(host, (stk_hold){outfeed, stk_retain(outfeed), leave});
}

static stk_status make_room(column *c, int64_t entries) {
  int64_t used = entries * c->bytes;
  if (c->chunk && used + c->bytes <= c->chunk->capacity) return STK_OK;
  stk_chunk *larger = stk_chunk_new(2 * used + c->bytes);
  if (!larger)
    return stk_fail(STK_RESOURCE_EXHAUSTED,
                    "out of memory for the outfeed queue; dequeue more often, or keep the LAST");
  if (c->chunk) memcpy(larger->data, c->chunk->data, (size_t)used);
  stk_release(c->chunk);
  c->chunk = larger;
  return STK_OK;
}

static stk_status store(stk_outfeed *outfeed, const void *const *const *parts, int count) {
  int64_t at = outfeed->mode == STK_KEEP_ALL ? outfeed->count : 0;
  for (int i = 0; i < outfeed->width; i++) STK_TRY(make_room(&outfeed->columns[i], at));
  for (int i = 0; i < outfeed->width; i++) {
    const column *c = &outfeed->columns[i];
    int64_t bytes = c->bytes / count;
    for (int j = 0; bytes && j < count; j++)
      memcpy(c->chunk->data + at * c->bytes + j * bytes, parts[j][i], (size_t)bytes);
  }
  outfeed->count = at + 1;
  return STK_OK;
}

stk_status stk_outfeed_put_parts(stk_outfeed *outfeed, stk_host *host,
                                 const void *const *const *parts, int count) {
  if (outfeed->mode == STK_KEEP_NONE) return STK_OK;
  STK_TRY(join(outfeed, host));
  lock(outfeed);
  stk_status status = store(outfeed, parts, count);
  unlock(outfeed);
  return status;
}

stk_status stk_outfeed_drain(stk_outfeed *outfeed, bool wait, stk_host *host, stk_chunk **columns,
                             int64_t *count) {
  STK_TRY(stk_queue_check_process(&outfeed->queue));
  lock(outfeed);
  while (wait && outfeed->writers) {
    struct timespec deadline = stk_queue_deadline();
    if (pthread_cond_timedwait(&outfeed->writer_left, &outfeed->queue.lock, &deadline) == 0)
      continue;
    unlock(outfeed);
    STK_TRY(stk_host_poll(host));
    lock(outfeed);
  }
  *count = outfeed->count;
  for (int i = 0; i < outfeed->width; i++) {
    columns[i] = *count ? outfeed->columns[i].chunk : NULL;
    if (*count) outfeed->columns[i].chunk = NULL;
  }
  outfeed->count = 0;
  unlock(outfeed);
  return STK_OK;
}
