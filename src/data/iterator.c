#include "data/iterator.h"

#include <pthread.h>

#include "base/util.h"
#include "data/fingerprint.h"
#include "data/state.h"
#include "data/tracing.h"
#include "runtime/profile/profile.h"

enum {
  QUEUE_ITEMS = 8,
  QUEUE_BYTES = 4 << 20, /* beyond two items */
  DRIVE_NS = 500000,
  MEMORY_BUDGET = 256 << 20,
};

/* Elements, a failure, or with neither the end. */
typedef struct {
  stk_block *block;
  stk_status failure;
  stk_position position;
} item;

struct stk_iterator {
  stk_dataset *dataset;
  unsigned forks;
  int64_t queue_bytes;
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
  int64_t waited_ns;
  stk_state state; /* but for what identifies the plan */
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
  return end - first < 2 || (end - first < QUEUE_ITEMS && bytes < iterator->queue_bytes);
}

static bool push_next(stk_iterator *iterator) {
  stk_stage *root = iterator->root;
  stk_stage_state state = stk_stage_poll(root);
  if (state == STK_WAITING) return false;
  item next = {.position = stk_stage_position(root)};
  switch (state) {
    case STK_READY: next.failure = stk_stage_take(root, root->block->count, &next.block); break;
    case STK_FAILED: next.failure = stk_stage_take_failure(root); break;
    default: stk_stage_close(&iterator->root); break;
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
  int64_t start_ns = stk_trace_begin();
  while (iterator->root && has_room(iterator) && push_next(iterator)) continue;
  if (iterator->root) stk_stage_work_ahead(iterator->root);
  if (start_ns) stk_trace_named(STK_SITE_STAGE, "driving the stages", "drive", start_ns, 0);
  return iterator->pipeline.overran;
}

/* Calls `visit` for the datasets that have entropy, numbered as saved state has them. */
typedef stk_status (*entropy_visitor)(stk_iterator *iterator, stk_dataset *dataset, int64_t number);

static stk_status visit_entropy(stk_iterator *iterator, stk_dataset *dataset, entropy_visitor visit,
                                int64_t *count) {
  if (stk_settings_find(dataset->settings, "_entropy")) {
    if (visit) STK_TRY(visit(iterator, dataset, *count));
    ++*count;
  }
  for (int i = 0; i < dataset->input_count; i++)
    STK_TRY(visit_entropy(iterator, dataset->inputs[i], visit, count));
  return STK_OK;
}

static stk_status note_entropy(stk_iterator *iterator, stk_dataset *dataset, int64_t number) {
  const stk_stage_counters *counters = stk_pipeline_counters(&iterator->pipeline, dataset);
  if (!counters) return stk_out_of_memory();
  iterator->state.entropies[number] = counters->entropy;
  return STK_OK;
}

static stk_status adopt_entropy(stk_iterator *iterator, stk_dataset *dataset, int64_t number) {
  dataset->entropy = iterator->state.entropies[number];
  return note_entropy(iterator, dataset, number);
}

static stk_status settle_entropy(stk_iterator *iterator) {
  stk_state *state = &iterator->state;
  int64_t count = 0;
  STK_TRY(visit_entropy(iterator, iterator->dataset, NULL, &count));
  if (state->entropies && count != state->entropy_count) return stk_bad_mark();
  entropy_visitor visit = state->entropies ? adopt_entropy : note_entropy;
  if (!state->entropies) state->entropies = stk_calloc((size_t)count, sizeof *state->entropies);
  if (!state->entropies) return stk_out_of_memory();
  state->entropy_count = count;
  return visit_entropy(iterator, iterator->dataset, visit, &(int64_t){0});
}

static void set_budgets(stk_iterator *iterator, stk_pool *pool) {
  const stk_dataset *dataset = iterator->dataset;
  int tiles = stk_pool_tiles(pool);
  int64_t bytes = dataset->memory_budget ? dataset->memory_budget : MEMORY_BUDGET;
  iterator->pipeline.tiles =
      dataset->thread_budget ? (int)stk_min(dataset->thread_budget, tiles) : tiles;
  iterator->queue_bytes = stk_min(QUEUE_BYTES, bytes / 4);
  iterator->pipeline.spare_bytes = bytes - iterator->queue_bytes;
}

/* Takes over the state. */
static stk_status start(stk_dataset *dataset, stk_state state, stk_pool *pool, stk_iterator **out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  stk_profile_follow(stk_applied_config());
  stk_iterator *iterator = stk_calloc(1, sizeof *iterator);
  if (!iterator) {
    stk_state_free(&state);
    return stk_out_of_memory();
  }
  iterator->dataset = stk_retain(dataset);
  iterator->forks = forks;
  iterator->state = state;
  set_budgets(iterator, pool);
  stk_pipeline *pipeline = &iterator->pipeline;
  stk_status status = settle_entropy(iterator);
  if (!status)
    status = stk_scheduler_create(pool, pipeline->tiles, drive, iterator, &pipeline->scheduler);
  if (!status) {
    stk_scheduler_pause(pipeline->scheduler);
    stk_scope scope = {.pipeline = pipeline, .epoch = state.epoch};
    status = stk_stage_open(NULL, dataset, scope, state.position, &iterator->root);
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

stk_status stk_iterator_create(stk_dataset *dataset, uint64_t epoch, stk_pool *pool,
                               stk_iterator **out) {
  *out = NULL;
  return start(dataset, (stk_state){.epoch = epoch}, pool, out);
}

static bool is_state_of(const stk_state *state, stk_dataset *dataset) {
  if (state->origin != stk_fingerprint_origin())
    return state->outline == stk_dataset_outline(dataset);
  return state->fingerprint == stk_dataset_fingerprint(dataset);
}

stk_status stk_iterator_restore(stk_dataset *dataset, stk_bytes state, stk_pool *pool,
                                stk_iterator **out) {
  *out = NULL;
  stk_state saved;
  stk_status status = stk_state_decode(state, &saved);
  if (!status && !is_state_of(&saved, dataset))
    status = stk_fail(STK_FAILED_PRECONDITION,
                      "the state is from a different pipeline: its stages, functions, seeds, "
                      "constants and file names must all be the same");
  if (status) {
    stk_state_free(&saved);
    return status;
  }
  stk_dataset_use_up_epoch(dataset, saved.epoch);
  return start(dataset, saved, pool, out);
}

stk_status stk_iterator_save(stk_iterator *iterator, stk_chunk **out, int64_t *size) {
  iterator->state.outline = stk_dataset_outline(iterator->dataset);
  iterator->state.fingerprint = stk_dataset_fingerprint(iterator->dataset);
  iterator->state.origin = stk_fingerprint_origin();
  return stk_state_encode(&iterator->state, out, size);
}

void stk_iterator_spare_consumer(stk_iterator *iterator) {
  stk_scheduler_spare_consumer(iterator->pipeline.scheduler);
}

int stk_iterator_threads(const stk_iterator *iterator) { return iterator->pipeline.tiles; }

int64_t stk_iterator_waited_ns(const stk_iterator *iterator) { return iterator->waited_ns; }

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
    stk_release(iterator->queue[i % QUEUE_ITEMS].position.mark);
    stk_status_free(iterator->queue[i % QUEUE_ITEMS].failure);
  }
  while (pipeline->counters) {
    stk_stage_counters *next = pipeline->counters->next;
    stk_free(pipeline->counters);
    pipeline->counters = next;
  }
  stk_file_names_free(&pipeline->files);
  stk_release(iterator->block);
  stk_state_free(&iterator->state);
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
  if (timeout_ns <= 0) return false;
  int64_t since = stk_now_ns();
  bool ready = stk_scheduler_wait(iterator->pipeline.scheduler, has_queued, timeout_ns);
  iterator->waited_ns += stk_now_ns() - since;
  if (stk_tracing()) stk_trace_named(STK_SITE_WAIT, "StreamCopyBegin", "", since, 0);
  return ready;
}

static stk_status pop(stk_iterator *iterator) {
  stk_release(iterator->block);
  iterator->block = NULL;
  while (!stk_iterator_wait(iterator, INT64_MAX)) continue;
  item next = iterator->queue[iterator->popped % QUEUE_ITEMS];
  iterator->popped++;
  if (stk_tracing())
    stk_dataset_trace_depth(iterator->dataset, "blocks ready",
                            (int64_t)(iterator->pushed - iterator->popped));
  iterator->block = next.block;
  iterator->at = 0;
  stk_release(iterator->state.position.mark);
  iterator->state.position = next.position;
  iterator->state.position.item += next.failure != STK_OK;
  iterator->ended = !next.block && !next.failure;
  if (!iterator->ended) stk_scheduler_poke(iterator->pipeline.scheduler);
  return next.failure;
}

stk_status stk_iterator_check_process(const stk_iterator *iterator) {
  if (!is_inherited(iterator)) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "this iterator was made before a fork; make a new one in the child process");
}

stk_status stk_iterator_next(stk_iterator *iterator, stk_element *out) {
  *out = (stk_element){0};
  if (is_inherited(iterator)) return stk_iterator_check_process(iterator);
  if (!has_element(iterator) && !iterator->ended) STK_TRY(pop(iterator));
  if (iterator->ended) return STK_OK;
  *out = (stk_element){iterator->block, iterator->at++};
  iterator->state.position.item++;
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
