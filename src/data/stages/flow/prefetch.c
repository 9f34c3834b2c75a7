/* Keeps elements ready ahead of demand, up to the next failure. Settings: buffer_size, in elements;
 * without it, at least two, and as many as fit a depth that is taken from the memory budget. That
 * starts at a few megabytes, and doubles each time a full buffer has run dry. */
#include "base/util.h"
#include "data/iterator/stage.h"
#include "data/iterator/tracing.h"

enum { FIRST_DEPTH = 4 << 20, LEAST_BLOCK_BYTES = 256 << 10, BURST_NS = 5000000 };

typedef struct entry {
  stk_block *block;
  struct entry *next;
} entry;

typedef struct {
  stk_stage stage;
  int64_t size;
  entry *first, *last;
  int64_t elements, bytes;
  int64_t depth; /* in bytes */
  bool was_full;
  int64_t dry_since_ns;
} prefetch_stage;

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  return stk_dataset_require(dataset, "buffer_size", 0, 0);
}

static void deepen(prefetch_stage *self, int64_t bytes) {
  stk_iteration *iteration = self->stage.scope.iteration;
  bytes = stk_min(bytes, iteration->spare_bytes / 2);
  iteration->spare_bytes -= bytes;
  self->depth += bytes;
}

static stk_status open_stage(stk_stage *stage) {
  prefetch_stage *self = (prefetch_stage *)stage;
  self->size = stk_stage_int(stage, "buffer_size", STK_AUTOTUNE);
  if (self->size == STK_AUTOTUNE) deepen(self, FIRST_DEPTH);
  return STK_OK;
}

static bool has_room(const prefetch_stage *self) {
  if (self->size != STK_AUTOTUNE) return self->elements < self->size;
  return self->elements < 2 || self->bytes < self->depth;
}

static void tally(prefetch_stage *self, const stk_block *block, int sign) {
  self->elements += sign * block->count;
  self->bytes += sign * stk_max(block->bytes, LEAST_BLOCK_BYTES);
}

/* A buffer that fills and later runs dry has an input that is fast enough, but uneven. A short dry
 * spell is only a thread that had to wait for its core. */
static void tune(prefetch_stage *self, bool is_dry) {
  if (self->size != STK_AUTOTUNE || !self->was_full) return;
  if (is_dry && !self->dry_since_ns) self->dry_since_ns = stk_now_ns();
  if (is_dry || !self->dry_since_ns) return;
  if (stk_now_ns() - self->dry_since_ns > BURST_NS) deepen(self, self->depth);
  self->dry_since_ns = 0;
  self->was_full = false;
}

/* It takes only whole blocks from its input, so `at` is always 0 there. */
static void work_ahead(stk_stage *stage) {
  prefetch_stage *self = (prefetch_stage *)stage;
  while (has_room(self) && stk_stage_poll(stage->input) == STK_READY) {
    entry *added = stk_malloc(sizeof *added);
    if (!added) return;
    *added = (entry){stage->input->block, NULL};
    stk_retain(added->block);
    stk_stage_advance(stage->input, added->block->count);
    *(self->first ? &self->last->next : &self->first) = added;
    self->last = added;
    tally(self, added->block, 1);
  }
  self->was_full |= !has_room(self);
}

static stk_block *pop(prefetch_stage *self) {
  entry *first = self->first;
  stk_block *block = first->block;
  self->first = first->next;
  stk_free(first);
  tally(self, block, -1);
  return block;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  prefetch_stage *self = (prefetch_stage *)stage;
  tune(self, !self->first && stk_stage_poll(stage->input) == STK_WAITING);
  if (self->first)
    *out = pop(self);
  else
    STK_TRY(stk_stage_forward(stage, stage->input, out));
  if (stk_tracing() && *out)
    stk_dataset_trace_depth(stage->dataset, "elements prefetched", self->elements);
  return STK_OK;
}

static void close_stage(stk_stage *stage) {
  prefetch_stage *self = (prefetch_stage *)stage;
  while (self->first) stk_release(pop(self));
  stage->scope.iteration->spare_bytes += self->depth;
}

const stk_stage_kind stk_prefetch_stage = {.name = "prefetch",
                                           .size = sizeof(prefetch_stage),
                                           .inputs = 1,
                                           .plan = plan,
                                           .open = open_stage,
                                           .produce = produce,
                                           .work_ahead = work_ahead,
                                           .mark = stk_stage_mark_one_to_one,
                                           .close = close_stage};
