/* Fills a buffer, and gives out a random element of it for each that comes in. The buffer holds
 * places in the input's blocks, not copies. Which slot goes out at each step depends only on the
 * key, the step's number and how full the buffer is.
 *
 * Settings: buffer_size (STK_UNKNOWN_CARDINALITY for everything), seed, reshuffle. */
#include "base/util.h"
#include "data/gather.h"
#include "data/random.h"
#include "data/stage.h"

/* The buffer may keep alive twice the bytes of its elements, and this much more. Blocks that share
 * memory each count all of it, so the truth is usually far less. */
enum { SLACK_BYTES = 32 << 20 };

/* A block of which some elements are in the buffer. */
typedef struct {
  stk_block *block;
  int64_t live;
  int64_t weight;  /* the bytes of a mean element */
  uint64_t pinned; /* the round in which the gather was given the block */
  bool compact;    /* made by compacting */
} held_block;

typedef struct {
  held_block *held;
  int64_t element;
} slot;

typedef struct {
  stk_stage stage;
  int64_t size;
  uint64_t key, step, round;
  slot *slots;
  int64_t filled, capacity;
  held_block *incoming; /* its elements from incoming_at on have yet to enter; they count as live */
  int64_t incoming_at;
  int64_t live_bytes, pinned_bytes;
  stk_gather gather;
} shuffle_stage;

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  if (stk_settings_int(dataset->settings, "buffer_size", 0) != STK_UNKNOWN_CARDINALITY)
    return stk_dataset_require(dataset, "buffer_size", 0, 1);
  if (dataset->cardinality != STK_INFINITE_CARDINALITY) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "no buffer holds the whole of an endless dataset");
}

static stk_status open_stage(stk_stage *stage) {
  shuffle_stage *self = (shuffle_stage *)stage;
  self->size = stk_stage_int(stage, "buffer_size", 0);
  if (self->size == STK_UNKNOWN_CARDINALITY) self->size = INT64_MAX;
  uint64_t seed = stk_random_bits((uint64_t)stk_stage_int(stage, "seed", 0), 0);
  self->key = stk_random_bits(seed, stk_stage_int(stage, "reshuffle", 1) ? stage->scope.epoch : 0);
  return STK_OK;
}

/* Takes over the reference, also on failure. */
static stk_status hold(shuffle_stage *self, stk_block *block, held_block **out) {
  *out = stk_malloc(sizeof **out);
  if (!*out) {
    stk_release(block);
    return stk_out_of_memory();
  }
  int64_t overhead = sizeof(stk_origin) + (size_t)block->width * sizeof(stk_bytes);
  **out = (held_block){block, block->count, block->bytes / block->count + overhead, 0, false};
  self->live_bytes += block->count * (*out)->weight;
  self->pinned_bytes += block->ref.footprint;
  return STK_OK;
}

static inline void let_go(shuffle_stage *self, held_block *held, int64_t count) {
  self->live_bytes -= count * held->weight;
  held->live -= count;
  if (held->live) return;
  self->pinned_bytes -= held->block->ref.footprint;
  stk_release(held->block);
  stk_free(held);
}

static void close_stage(stk_stage *stage) {
  shuffle_stage *self = (shuffle_stage *)stage;
  for (int64_t i = 0; i < self->filled; i++) let_go(self, self->slots[i].held, 1);
  if (self->incoming)
    let_go(self, self->incoming, self->incoming->block->count - self->incoming_at);
  stk_free(self->slots);
}

static inline stk_status pick(shuffle_stage *self, slot from) {
  if (from.held->pinned != self->round) {
    STK_TRY(stk_pins_add(&self->gather.sources, from.held->block));
    from.held->pinned = self->round;
  }
  stk_gather_pick(&self->gather, from.held->block, from.element);
  return STK_OK;
}

static bool is_sparse(const held_block *held) {
  if (held->compact) return 5 * held->live < 3 * held->block->count;
  return 5 * held->live * held->weight < 3 * held->block->ref.footprint;
}

/* Moves about a block's worth of the elements of sparse blocks, from slot *next on, to a new one.
 */
static stk_status compact_some(shuffle_stage *self, int64_t *next) {
  slot *moved[STK_BLOCK_ELEMENTS];
  int64_t count = 0;
  self->round++;
  for (int64_t bytes = 0;
       *next < self->filled && count < STK_BLOCK_ELEMENTS && bytes < STK_BLOCK_BYTES; ++*next) {
    slot *at = &self->slots[*next];
    if (!is_sparse(at->held)) continue;
    STK_TRY(pick(self, *at));
    bytes += at->held->weight;
    moved[count++] = at;
  }
  stk_block *block = NULL;
  held_block *held = NULL;
  if (!count) return STK_OK;
  STK_TRY(stk_gather_finish(&self->gather, true, &block));
  STK_TRY(hold(self, block, &held));
  held->compact = true;
  /* Compacting again could not save the room that even a new block wastes. */
  self->live_bytes -= count * held->weight;
  held->weight = stk_ceil_div(block->ref.footprint, count);
  self->live_bytes += count * held->weight;
  for (int64_t i = 0; i < count; i++) {
    let_go(self, moved[i]->held, 1);
    *moved[i] = (slot){held, i};
  }
  return STK_OK;
}

/* A few stragglers would otherwise keep each block alive for many turns of the buffer. */
static stk_status bound_memory(shuffle_stage *self) {
  if (self->pinned_bytes <= 2 * self->live_bytes + SLACK_BYTES) return STK_OK;
  for (int64_t next = 0; next < self->filled;) STK_TRY(compact_some(self, &next));
  return STK_OK;
}

/* Starts on the input's next block, which is READY. */
static stk_status admit(shuffle_stage *self) {
  stk_stage *input = self->stage.input;
  int64_t count = stk_stage_available(input);
  int64_t needed = stk_min(self->filled + count, self->size);
  if (needed > self->capacity) {
    int64_t capacity = stk_min(2 * needed, self->size);
    slot *slots = stk_realloc(self->slots, (size_t)capacity * sizeof *slots);
    if (!slots) return stk_out_of_memory();
    self->slots = slots;
    self->capacity = capacity;
  }
  stk_block *block = NULL;
  STK_TRY(stk_stage_take(input, count, &block));
  self->incoming_at = 0;
  return hold(self, block, &self->incoming);
}

static inline void top_up(shuffle_stage *self) {
  while (self->incoming && self->filled < self->size) {
    self->slots[self->filled++] = (slot){self->incoming, self->incoming_at++};
    if (self->incoming_at == self->incoming->block->count) self->incoming = NULL;
  }
}

/* Sets *may_draw if the buffer is full, or holds all that is left. */
static stk_status fill(shuffle_stage *self, bool *may_draw) {
  stk_stage_state input = STK_READY;
  for (top_up(self); self->filled < self->size; top_up(self)) {
    input = stk_stage_poll(self->stage.input);
    if (input != STK_READY) break;
    if (!self->gather.count) STK_TRY(bound_memory(self));
    STK_TRY(admit(self));
  }
  *may_draw = input == STK_READY || (input == STK_ENDED && self->filled);
  return STK_OK;
}

static stk_status draw_block(shuffle_stage *self) {
  bool may_draw = false;
  STK_TRY(fill(self, &may_draw));
  if (may_draw) STK_TRY(bound_memory(self));
  self->round++;
  int64_t bytes = 0;
  while (may_draw && self->gather.count < STK_BLOCK_ELEMENTS && bytes < STK_BLOCK_BYTES) {
    slot *chosen = &self->slots[stk_random_below(self->key, self->step++, self->filled)];
    STK_TRY(pick(self, *chosen));
    bytes += chosen->held->weight;
    let_go(self, chosen->held, 1);
    *chosen = self->slots[--self->filled];
    top_up(self);
    if (self->filled < self->size) STK_TRY(fill(self, &may_draw));
  }
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  shuffle_stage *self = (shuffle_stage *)stage;
  stk_status status = draw_block(self);
  if (status) {
    stk_gather_clear(&self->gather);
    return status;
  }
  if (self->gather.count) return stk_gather_finish(&self->gather, false, out);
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
                                          .close = close_stage};
