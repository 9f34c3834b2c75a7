/* Fills a buffer, and gives out a random element of it for each that comes in. The buffer holds
 * places in the input's blocks, not copies. Which slot goes out at each step depends only on the
 * key, the step's number and how full the buffer is.
 *
 * Settings: buffer_size (STK_UNKNOWN_CARDINALITY for everything), and those of orders.h. */
#include "base/util.h"
#include "data/columns/random.h"
#include "data/iterator/demand.h"
#include "data/iterator/random_keys.h"
#include "data/iterator/stage.h"
#include "data/stages/flow/reservoir.h"

enum { COHORTS = 256 };

/* A run of consecutive input elements, and a mark taken just before it. Resuming from the mark
 * does not read earlier elements again, but puts placeholders in their slots. So the mark can be
 * used only once every earlier element has left the buffer. */
typedef struct {
  int64_t live;
  stk_mark *mark;
} cohort;

enum { MARK_STEP, MARK_FILLED, MARK_VALUES };

typedef struct {
  stk_stage stage;
  int64_t size;
  uint64_t key, step;
  stk_reservoir buffer;
  cohort cohorts[COHORTS];
  uint8_t oldest, newest;
  int64_t in_newest;
} shuffle_stage;

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  if (stk_settings_int(dataset->settings, "buffer_size", 1) != STK_UNKNOWN_CARDINALITY)
    return stk_dataset_require(dataset, "buffer_size", 1, 1);
  if (dataset->cardinality != STK_INFINITE_CARDINALITY) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "no buffer holds the whole of an endless dataset");
}

static stk_status open_stage(stk_stage *stage) {
  shuffle_stage *self = (shuffle_stage *)stage;
  self->size = stk_stage_int(stage, "buffer_size", 0);
  if (self->size == STK_UNKNOWN_CARDINALITY) self->size = INT64_MAX;
  if (self->size < 1)
    return stk_fail(STK_INVALID_ARGUMENT, "shuffle: buffer_size must be at least 1");
  self->key = stk_stage_random_key(stage);
  self->step = (uint64_t)stk_mark_value(stage->mark, MARK_STEP);
  int64_t blanks = self->cohorts[0].live = stk_mark_value(stage->mark, MARK_FILLED);
  if (blanks < 0 || blanks > stk_min(self->size, stage->discard)) return stk_bad_mark();
  self->in_newest = stage->mark ? INT64_MAX : 0;
  return stk_reservoir_start(&self->buffer, self->size, blanks);
}

static void close_stage(stk_stage *stage) {
  shuffle_stage *self = (shuffle_stage *)stage;
  stk_reservoir_free(&self->buffer);
  for (int i = 0; i < COHORTS; i++) stk_release(self->cohorts[i].mark);
}

static void retire_cohorts(shuffle_stage *self) {
  for (; self->oldest != self->newest && !self->cohorts[self->oldest].live; self->oldest++) {
    stk_release(self->cohorts[self->oldest].mark);
    self->cohorts[self->oldest].mark = NULL;
  }
}

static stk_mark *mark(stk_stage *stage) {
  shuffle_stage *self = (shuffle_stage *)stage;
  retire_cohorts(self);
  return stk_retain(self->cohorts[self->oldest].mark);
}

static void start_cohort(shuffle_stage *self) {
  retire_cohorts(self);
  if (self->in_newest <= self->size / 4 || (uint8_t)(self->newest + 1) == self->oldest) return;
  int64_t values[] = {[MARK_STEP] = (int64_t)self->step, [MARK_FILLED] = self->buffer.filled};
  stk_mark *made = stk_stage_mark_values(&self->stage, values, MARK_VALUES);
  if (!made) return;
  made->item += self->buffer.gather.count;
  self->cohorts[++self->newest] = (cohort){0, made};
  self->in_newest = 0;
}

/* Starts on the input's next block, which is READY. */
static stk_status admit(shuffle_stage *self) {
  stk_stage *input = self->stage.input;
  int64_t count = stk_min(stk_stage_available(input), STK_BLOCK_ELEMENTS);
  start_cohort(self);
  stk_block *block = NULL;
  STK_TRY(stk_stage_take(input, count, &block));
  STK_TRY(stk_reservoir_admit(&self->buffer, block, self->newest));
  self->cohorts[self->newest].live += count;
  if (self->in_newest < INT64_MAX) self->in_newest += count;
  return STK_OK;
}

/* Sets *may_draw if the buffer is full, or holds all that is left. */
static stk_status fill(shuffle_stage *self, bool *may_draw) {
  stk_reservoir *buffer = &self->buffer;
  stk_stage_state input = STK_READY;
  for (stk_reservoir_top_up(buffer); buffer->filled < self->size; stk_reservoir_top_up(buffer)) {
    input = stk_stage_poll(self->stage.input);
    if (input != STK_READY) break;
    STK_TRY(stk_reservoir_compact(buffer));
    STK_TRY(admit(self));
  }
  *may_draw = input == STK_READY || (input == STK_ENDED && buffer->filled);
  return STK_OK;
}

static stk_status draw_block(shuffle_stage *self) {
  stk_reservoir *buffer = &self->buffer;
  bool may_draw = false;
  STK_TRY(fill(self, &may_draw));
  STK_TRY(stk_reservoir_compact(buffer));
  buffer->round++;
  int64_t bytes = 0;
  while (may_draw && buffer->gather.count < STK_BLOCK_ELEMENTS && bytes < STK_BLOCK_BYTES) {
    int64_t chosen = stk_random_below(self->key, self->step++, buffer->filled);
    const stk_slot *slot = &buffer->slots[chosen];
    if (self->stage.discard) {
      self->stage.discard--;
    } else {
      if (!slot->held) return stk_bad_mark();
      STK_TRY(stk_reservoir_pick(buffer, slot));
      bytes += slot->held->weight;
    }
    self->cohorts[slot->tag].live--;
    stk_reservoir_remove(buffer, chosen);
    stk_reservoir_top_up(buffer);
    if (buffer->filled < self->size) STK_TRY(fill(self, &may_draw));
  }
  return STK_OK;
}

static int64_t needs(const stk_stage *stage, const stk_stage *input, int64_t wanted) {
  (void)input;
  const stk_reservoir *buffer = &((const shuffle_stage *)stage)->buffer;
  if (wanted == STK_ANY_DEMAND) return wanted;
  wanted -= buffer->gather.count;
  if (wanted <= 0) return wanted;
  const stk_slot *next = &buffer->incoming;
  int64_t held = buffer->filled + (next->held ? next->held->block->count - next->element : 0);
  return stk_min(buffer->size - held, STK_ANY_DEMAND) + wanted - 1;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_gather *gather = &((shuffle_stage *)stage)->buffer.gather;
  stk_status status = draw_block((shuffle_stage *)stage);
  if (status) {
    stk_gather_clear(gather);
    return status;
  }
  if (gather->count) return stk_gather_finish(gather, false, out);
  if (stage->input->failure) return stk_stage_take_failure(stage->input);
  stage->ended = stage->input->ended;
  return STK_OK;
}

const stk_stage_kind stk_shuffle_stage = {.name = "shuffle",
                                          .size = sizeof(shuffle_stage),
                                          .inputs = 1,
                                          .reshuffles = true,
                                          .plan = plan,
                                          .open = open_stage,
                                          .produce = produce,
                                          .needs = needs,
                                          .mark = mark,
                                          .close = close_stage};
