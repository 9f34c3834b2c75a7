#include "data/iterator/iterator.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/limits/memory_limit.h"
#include "base/util.h"
#include "data/iterator/joined_states.h"
#include "data/iterator/release_0_1.h"
#include "data/iterator/state.h"
#include "data/iterator/tracing.h"
#include "data/plan/fingerprint.h"
#include "data/plan/orders.h"
#include "runtime/profile/profile.h"

enum {
  QUEUE_ITEMS = 8,
  QUEUE_BYTES = 4 << 20, /* beyond two items */
  DRIVE_NS = 500000,
  MEMORY_BUDGET = 256 << 20,
  MEMORY_SHARE = 16, /* the default budget is at most this part of the process's memory */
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
  stk_iteration iteration;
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
  bool knows_files;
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
  iterator->iteration.deadline_ns = stk_now_ns() + DRIVE_NS;
  iterator->iteration.overran = false;
  int64_t start_ns = stk_trace_begin();
  while (iterator->root && has_room(iterator) && push_next(iterator)) continue;
  if (iterator->root) stk_stage_work_ahead(iterator->root);
  if (start_ns) stk_trace_named(STK_SITE_STAGE, "driving the stages", "drive", start_ns, 0);
  return iterator->iteration.overran;
}

static void set_budgets(stk_iterator *iterator, stk_pool *pool) {
  const stk_dataset *dataset = iterator->dataset;
  int tiles = stk_pool_tiles(pool);
  int64_t bytes = dataset->memory_budget
                      ? dataset->memory_budget
                      : stk_min(MEMORY_BUDGET, stk_memory_limit() / MEMORY_SHARE);
  iterator->iteration.tiles =
      dataset->thread_budget ? (int)stk_min(dataset->thread_budget, tiles) : tiles;
  iterator->queue_bytes = stk_min(QUEUE_BYTES, bytes / 4);
  iterator->iteration.spare_bytes = bytes - iterator->queue_bytes;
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
  iterator->knows_files = state.version != 0;
  set_budgets(iterator, pool);
  stk_iteration *iteration = &iterator->iteration;
  iteration->orders = state.orders;
  iteration->deal = state.deal;
  iteration->began_in_0_1 = state.began_in_0_1;
  stk_status status =
      stk_scheduler_create(pool, iteration->tiles, drive, iterator, &iteration->scheduler);
  if (!status) {
    stk_scheduler_pause(iteration->scheduler);
    status = stk_stage_open_root(iteration, dataset, state.position, &iterator->root);
  }
  if (status) {
    stk_iterator_destroy(iterator);
    return status;
  }
  stk_scheduler_resume(iterator->iteration.scheduler);
  stk_scheduler_poke(iterator->iteration.scheduler);
  *out = iterator;
  return STK_OK;
}

stk_status stk_iterator_create(stk_dataset *dataset, stk_iterator_use use, stk_pool *pool,
                               stk_iterator **out) {
  *out = NULL;
  stk_state state = {.order_count = dataset->order_count, .deal = stk_deal_of_plan(dataset)};
  state.orders = stk_calloc((size_t)state.order_count, sizeof *state.orders);
  if (!state.orders) return stk_out_of_memory();
  stk_orders_reserve(dataset, use != STK_TRIAL, state.orders);
  return start(dataset, state, pool, out);
}

/* A hash of the parts of a plan that are the same in every release and on every CPU. */
static uint64_t seeded_outline(stk_dataset *dataset) {
  return stk_dataset_outline(dataset) + dataset->seeding;
}

static bool is_state_of(const stk_state *state, stk_dataset *dataset) {
  if (state->version == 1) return state->outline == stk_dataset_outline(dataset);
  if (state->order_count != dataset->order_count) return false;
  if (state->origin != stk_fingerprint_origin()) return state->outline == seeded_outline(dataset);
  return state->fingerprint == stk_dataset_fingerprint(dataset, STK_HOST_VALUES);
}

static stk_status check_plan(const stk_state *state, stk_dataset *dataset) {
  const stk_deal own = stk_deal_of_plan(dataset), *saved = &state->deal;
  bool has_deal = own.source == saved->source && own.records == saved->records;
  if (has_deal && own.hands != saved->hands)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "the state is for one of %" PRId64 " shards, and there are now %" PRId64
                    ": join the states of all with stoker.data.join_states",
                    saved->hands, own.hands);
  if (has_deal && own.hand == saved->hand && is_state_of(state, dataset)) return STK_OK;
  return stk_fail(STK_FAILED_PRECONDITION,
                  "the state is from a different pipeline: its stages, functions, seeds, "
                  "constants and file names must all be the same, and so must the values that "
                  "its Python functions read");
}

static stk_status fit_state(stk_state *state, stk_dataset *dataset) {
  STK_TRY(stk_state_is_joined(state) ? stk_state_take_shard(state, dataset)
                                     : check_plan(state, dataset));
  if (state->version == 1) STK_TRY(stk_0_1_upgrade_state(state, dataset));
  stk_files_digest saved = state->files;
  return stk_check_files(dataset, &saved, &state->files);
}

stk_status stk_iterator_restore(stk_dataset *dataset, stk_bytes state, stk_pool *pool,
                                stk_iterator **out) {
  *out = NULL;
  stk_state saved;
  stk_status status = stk_state_decode(state, &saved);
  if (!status) status = fit_state(&saved, dataset);
  if (status) {
    stk_state_free(&saved);
    return status;
  }
  stk_orders_adopt(dataset, saved.orders);
  return start(dataset, saved, pool, out);
}

stk_status stk_iterator_save(stk_iterator *iterator, stk_chunk **out, int64_t *size) {
  *out = NULL;
  if (!iterator->knows_files) STK_TRY(stk_digest_files(iterator->dataset, &iterator->state.files));
  iterator->knows_files = true;
  iterator->state.outline = seeded_outline(iterator->dataset);
  iterator->state.fingerprint = stk_dataset_fingerprint(iterator->dataset, STK_HOST_VALUES);
  iterator->state.origin = stk_fingerprint_origin();
  return stk_state_encode(&iterator->state, out, size);
}

void stk_iterator_spare_consumer(stk_iterator *iterator) {
  stk_scheduler_spare_consumer(iterator->iteration.scheduler);
}

int stk_iterator_threads(const stk_iterator *iterator) { return iterator->iteration.tiles; }

int64_t stk_iterator_waited_ns(const stk_iterator *iterator) { return iterator->waited_ns; }

void stk_iterator_destroy(stk_iterator *iterator) {
  /* A fork may have caught another thread halfway through changing any part of it. */
  if (!iterator || is_inherited(iterator)) return;
  stk_iteration *iteration = &iterator->iteration;
  if (iteration->scheduler) {
    stk_scheduler_pause(iteration->scheduler);
    stk_stage_close(&iterator->root);
    stk_scheduler_destroy(iteration->scheduler);
  }
  for (uint64_t i = iterator->popped; i < iterator->pushed; i++) {
    stk_release(iterator->queue[i % QUEUE_ITEMS].block);
    stk_release(iterator->queue[i % QUEUE_ITEMS].position.mark);
    stk_status_free(iterator->queue[i % QUEUE_ITEMS].failure);
  }
  while (iteration->counters) {
    stk_stage_counters *next = iteration->counters->next;
    stk_free(iteration->counters);
    iteration->counters = next;
  }
  stk_file_names_free(&iteration->files);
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

static void ask_for_next(stk_iterator *iterator) {
  int64_t asked = iterator->state.position.item + 1;
  if (atomic_exchange(&iterator->iteration.asked, asked) != asked)
    stk_scheduler_poke(iterator->iteration.scheduler);
}

bool stk_iterator_wait(stk_iterator *iterator, int64_t timeout_ns) {
  if (has_element(iterator) || iterator->ended || has_queued(iterator) || is_inherited(iterator))
    return true;
  if (iterator->dataset->unrepeatable) ask_for_next(iterator);
  if (timeout_ns <= 0) return false;
  int64_t since = stk_now_ns();
  bool ready = stk_scheduler_wait(iterator->iteration.scheduler, has_queued, timeout_ns);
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
  iterator->iteration.asked = next.position.item + 1;
  iterator->ended = !next.block && !next.failure;
  if (!iterator->ended) stk_scheduler_poke(iterator->iteration.scheduler);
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
  const stk_origin *last =
      iterator->state.deal.source ? stk_block_last_origin(out->block, out->index) : NULL;
  if (last) iterator->state.deal.ticket = last->ticket;
  return STK_OK;
}

stk_stage_counters stk_iterator_counters(stk_iterator *iterator, const stk_dataset *dataset) {
  stk_stage_counters found = {0};
  if (is_inherited(iterator)) return found;
  stk_scheduler_pause(iterator->iteration.scheduler);
  for (const stk_stage_counters *at = iterator->iteration.counters; at; at = at->next)
    if (at->dataset == dataset) found = *at;
  stk_scheduler_resume(iterator->iteration.scheduler);
  found.next = NULL;
  return found;
}
