/* Keeps its input's elements in memory, for all iterators. A pass that stops early leaves a prefix,
 * and a later one resumes the input from there. Nothing after a failure is kept. */
#include <pthread.h>

#include "base/util.h"
#include "data/stages/caches/frozen.h"

enum { SHELVES = 256 };

/* One stream, or its start. */
typedef struct contents {
  stk_ref ref;
  stk_frozen_key key;
  stk_pins blocks;
  int64_t count;
  bool whole;
  stk_position rest;    /* the input's, after the blocks */
  stk_sources *sources; /* where the files behind them were noted, or NULL */
  struct contents *next;
} contents;

/* The cache's contents, attached to its dataset. Inside an interleave there is one stream for
 * each argument. */
typedef struct {
  stk_ref ref;
  contents *shelves[SHELVES];
} store;

typedef struct {
  stk_stage stage;
  contents *kept;
  int64_t next_block;
} cache_stage;

/* Guards all stores and their contents. It is held for a few instructions a block. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
static void watch_forks(void) { pthread_atfork(lock, unlock, unlock); }

static void destroy_contents(stk_ref *ref) {
  contents *kept = (contents *)ref;
  stk_pins_free(&kept->blocks);
  stk_release(kept->rest.mark);
  stk_release(kept->sources);
  stk_free(kept);
}

static void destroy_store(stk_ref *ref) {
  store *all = (store *)ref;
  for (int i = 0; i < SHELVES; i++)
    while (all->shelves[i]) {
      contents *first = all->shelves[i];
      all->shelves[i] = first->next;
      stk_release(first);
    }
  stk_free(all);
}

static stk_status plan(stk_dataset *dataset) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  dataset->attachment = stk_calloc(1, sizeof(store));
  if (!dataset->attachment) return stk_out_of_memory();
  stk_ref_init(dataset->attachment, destroy_store);
  return stk_dataset_plan_like_input(dataset);
}

static contents **find(const stk_stage *stage, stk_frozen_key key) {
  contents **link = &((store *)stage->dataset->attachment)->shelves[key.argument % SHELVES];
  while (*link && (*link)->key.argument != key.argument) link = &(*link)->next;
  return link;
}

/* Replaces the stream that was kept for the same argument. */
static void shelve(const stk_stage *stage, contents *kept) {
  lock();
  contents **link = find(stage, kept->key);
  contents *replaced = *link;
  kept->next = replaced ? replaced->next : NULL;
  *link = stk_retain(kept);
  unlock();
  stk_release(replaced);
}

/* When resuming, what is kept is skipped without being served. */
static void skip_kept(cache_stage *self) {
  const stk_pins *blocks = &self->kept->blocks;
  for (; self->next_block < blocks->count; self->next_block++) {
    int64_t count = ((const stk_block *)blocks->items[self->next_block])->count;
    if (count > self->stage.discard) break;
    self->stage.discard -= count;
  }
}

static stk_status open_stage(stk_stage *stage) {
  cache_stage *self = (cache_stage *)stage;
  stk_frozen_key key = stk_frozen_key_of(stage);
  lock();
  contents *found = *find(stage, key);
  if (found && found->key.entropy == key.entropy) {
    self->kept = stk_retain(found);
    skip_kept(self);
  }
  unlock();
  if (self->kept && self->kept->sources != stage->scope.sources && stage->dataset->reads_files)
    stk_sources_give_up(stage->scope.sources);
  if (self->kept) return STK_OK;
  self->kept = stk_calloc(1, sizeof *self->kept);
  if (!self->kept) return stk_out_of_memory();
  stk_ref_init(&self->kept->ref, destroy_contents);
  self->kept->key = key;
  self->kept->sources = stk_retain(stage->scope.sources);
  /* The start of one pass of a generator may not fit the rest of another. */
  if (!stage->dataset->unrepeatable) shelve(stage, self->kept);
  return STK_OK;
}

static void close_stage(stk_stage *stage) { stk_release(((cache_stage *)stage)->kept); }

static stk_status copy_elements(stk_block *from, int64_t first, int64_t count, stk_block *copy) {
  STK_TRY(stk_block_append(copy, from, first, count));
  for (int i = 0; i < copy->width; i++) copy->columns[i].chunk->served_again = true;
  return copy->pins.count ? stk_block_own_strings(copy) : STK_OK;
}

/* The input has just given `block`. Another iterator may have kept some or all of it already. */
static stk_status keep(cache_stage *self, stk_block *block) {
  contents *kept = self->kept;
  stk_stage *input = self->stage.input;
  lock();
  int64_t count = input->consumed - kept->count;
  unlock();
  if (count <= 0 || count > block->count) return STK_OK;
  stk_block *copy = NULL;
  STK_TRY(stk_block_create(block->width, 0, &copy));
  STK_TRY(stk_block_seal(&copy, count, copy_elements(block, block->count - count, count, copy)));
  copy->ref.footprint = 0; /* the cache keeps it alive in any case */
  lock();
  bool follows = kept->count + count == input->consumed;
  stk_status status = follows ? stk_pins_add(&kept->blocks, copy) : STK_OK;
  if (follows && !status) {
    kept->count += count;
    stk_release(kept->rest.mark);
    kept->rest = stk_stage_position(input);
  }
  unlock();
  stk_release(copy);
  return status;
}

static void finish(cache_stage *self) {
  lock();
  bool whole = self->kept->count == self->stage.input->consumed;
  self->kept->whole |= whole;
  unlock();
  if (whole && self->stage.dataset->unrepeatable) shelve(&self->stage, self->kept);
}

/* Gives the next kept block, or ends, or opens the input where those stop. */
static stk_status serve(cache_stage *self, stk_block **out) {
  contents *kept = self->kept;
  lock();
  if (self->next_block < kept->blocks.count)
    *out = stk_retain(kept->blocks.items[self->next_block++]);
  self->stage.ended = !*out && kept->whole;
  stk_position rest = stk_position_retain(kept->rest);
  unlock();
  stk_status status = *out || self->stage.ended ? STK_OK
                                                : stk_frozen_open(&self->stage, kept->key,
                                                                  self->stage.scope.sources, rest);
  if (status) self->stage.ended = true;
  stk_release(rest.mark);
  return status;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  cache_stage *self = (cache_stage *)stage;
  if (!stage->input) STK_TRY(serve(self, out));
  if (!stage->input) return STK_OK;
  STK_TRY(stk_stage_forward(stage, stage->input, out));
  if (stage->ended) finish(self);
  /* Without the memory to keep a block, the stream goes on uncached. */
  if (*out) stk_status_free(keep(self, *out));
  return STK_OK;
}

const stk_stage_kind stk_cache_stage = {.name = "cache",
                                        .size = sizeof(cache_stage),
                                        .inputs = 1,
                                        .freezes = true,
                                        .opens_inputs = true,
                                        .plan = plan,
                                        .open = open_stage,
                                        .produce = produce,
                                        .close = close_stage};
