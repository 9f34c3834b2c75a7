#include "data/iterator.h"

#include <pthread.h>

#include "base/util.h"

enum {
  QUEUE_ITEMS = 8,
  QUEUE_BYTES = 4 << 20, /* beyond two items */
  DRIVE_NS = 500000,
};

/* Elements, a failure, or with neither the end. */
typedef struct {
  stk_block *block;
  stk_status failure;
} item;

struct stk_iterator {
  stk_dataset *dataset;
  unsigned forks;
  /* The driver's: */
  stk_pipeline pipeline;
  stk_stage *root; /* NULL after the end */
  /* From the driver to the consumer. Each side publishes its count after it is done with a slot. */
  item queue[QUEUE_ITEMS];
  int64_t queued_bytes[QUEUE_ITEMS]; /* the driver's */
  _Atomic uint64_t pushed, popped;
  /* The consumer's: */
  stk_block *block;
  int64_t at;
  bool ended;
};

static atomic_uint forks;
static void count_fork(void) { atomic_fetch_add(&forks, 1); }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }
static bool is_inherited(const stk_iterator *iterator) { return iterator->forks != forks; }

static bool has_room(const stk_iterator *iterator) {
  uint64_t first = iterator->popped;
  uint64_t end = iterator->pushed;
  int64_t bytes = 0;
  for (uint64_t i = first; i < end; i++) bytes += iterator->queued_bytes[i % QUEUE_ITEMS];
  return end - first < 2 || (end - first < QUEUE_ITEMS && bytes < QUEUE_BYTES);
}

static bool push_next(stk_iterator *iterator) {
  stk_stage *root = iterator->root;
  item next = {0};
  switch (stk_stage_poll(root)) {
    case STK_WAITING: return false;
    case STK_READY: next.failure = stk_stage_take(root, root->block->count, &next.block); break;
    case STK_FAILED: next.failure = stk_stage_take_failure(root); break;
    case STK_ENDED: stk_stage_close(&iterator->root); break;
  }
  uint64_t slot = iterator->pushed % QUEUE_ITEMS;
  iterator->queue[slot] = next;
  iterator->queued_bytes[slot] = next.block ? next.block->bytes : 0;
  iterator->pushed++;
  return true;
}

static bool drive(void *context) {
  stk_iterator *iterator = context;
  iterator->pipeline.deadline_ns = stk_now_ns() + DRIVE_NS;
  iterator->pipeline.overran = false;
  while (iterator->root && has_room(iterator) && push_next(iterator)) continue;
  if (iterator->root) stk_stage_work_ahead(iterator->root);
  return iterator->pipeline.overran;
}

stk_status stk_iterator_create(stk_dataset *dataset, uint64_t epoch, stk_pool *pool,
                               stk_iterator **out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  *out = NULL;
  stk_iterator *iterator = stk_calloc(1, sizeof *iterator);
  if (!iterator) return stk_out_of_memory();
  iterator->dataset = stk_retain(dataset);
  iterator->forks = forks;
  iterator->pipeline.tiles = stk_pool_tiles(pool);
  stk_status status = stk_scheduler_create(pool, drive, iterator, &iterator->pipeline.scheduler);
  if (!status) {
    stk_scheduler_pause(iterator->pipeline.scheduler);
    stk_scope scope = {.pipeline = &iterator->pipeline, .epoch = epoch};
    status = stk_stage_open(NULL, dataset, scope, &iterator->root);
  }
  if (status) {
    stk_iterator_destroy(iterator);
    return status;
  }
  stk_scheduler_resume(iterator->pipeline.scheduler);
  stk_scheduler_poke(iterator->pipeline.scheduler);
  *out = iterator;
  return STK_OK;
}

void stk_iterator_destroy(stk_iterator *iterator) {
  /* A fork may have caught another thread halfway through changing any part of it. */
  if (!iterator || is_inherited(iterator)) return;
  stk_pipeline *pipeline = &iterator->pipeline;
  if (pipeline->scheduler) {
    stk_scheduler_pause(pipeline->scheduler);
    stk_stage_close(&iterator->root);
    stk_scheduler_destroy(pipeline->scheduler);
  }
  for (uint64_t i = iterator->popped; i < iterator->pushed; i++) {
    stk_release(iterator->queue[i % QUEUE_ITEMS].block);
    stk_status_free(iterator->queue[i % QUEUE_ITEMS].failure);
  }
  while (pipeline->counters) {
    stk_stage_counters *next = pipeline->counters->next;
    stk_free(pipeline->counters);
    pipeline->counters = next;
  }
  stk_file_names_free(&pipeline->files);
  stk_release(iterator->block);
  stk_release(iterator->dataset);
  stk_free(iterator);
}

static bool has_queued(void *context) {
  const stk_iterator *iterator = context;
  return iterator->popped != iterator->pushed;
}

static bool has_element(const stk_iterator *iterator) {
  return iterator->block && iterator->at < iterator->block->count;
}

bool stk_iterator_wait(stk_iterator *iterator, int64_t timeout_ns) {
  if (has_element(iterator) || iterator->ended || has_queued(iterator) || is_inherited(iterator))
    return true;
  return timeout_ns > 0 && stk_scheduler_wait(iterator->pipeline.scheduler, has_queued, timeout_ns);
}

static stk_status pop(stk_iterator *iterator) {
  stk_release(iterator->block);
  iterator->block = NULL;
  while (!stk_iterator_wait(iterator, INT64_MAX)) continue;
  item next = iterator->queue[iterator->popped % QUEUE_ITEMS];
  iterator->popped++;
  iterator->block = next.block;
  iterator->at = 0;
  iterator->ended = !next.block && !next.failure;
  if (!iterator->ended) stk_scheduler_poke(iterator->pipeline.scheduler);
  return next.failure;
}

stk_status stk_iterator_next(stk_iterator *iterator, stk_element *out) {
  *out = (stk_element){0};
  if (is_inherited(iterator))
    return stk_fail(STK_FAILED_PRECONDITION,
                    "this iterator was made before a fork; make a new one in the child process");
  if (!has_element(iterator) && !iterator->ended) STK_TRY(pop(iterator));
  if (!iterator->ended) *out = (stk_element){iterator->block, iterator->at++};
  return STK_OK;
}

stk_stage_counters stk_iterator_counters(stk_iterator *iterator, const stk_dataset *dataset) {
  stk_stage_counters found = {0};
  if (is_inherited(iterator)) return found;
  stk_scheduler_pause(iterator->pipeline.scheduler);
  for (const stk_stage_counters *at = iterator->pipeline.counters; at; at = at->next)
    if (at->dataset == dataset) found = *at;
  stk_scheduler_resume(iterator->pipeline.scheduler);
  found.next = NULL;
  return found;
}
