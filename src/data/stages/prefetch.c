/* Keeps elements ready ahead of demand, up to the next failure. Settings: buffer_size, in elements;
 * without it, as many as fit a few megabytes, and at least two. */
#include "data/stage.h"

enum { AUTOMATIC_BYTES = 4 << 20, AUTOMATIC_BLOCKS = 16 };

typedef struct entry {
  stk_block *block;
  struct entry *next;
} entry;

typedef struct {
  stk_stage stage;
  int64_t size;
  entry *first, *last;
  int64_t blocks, elements, bytes;
} prefetch_stage;

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = dataset->inputs[0]->cardinality;
  return stk_dataset_require(dataset, "buffer_size", 0, 0);
}

static stk_status open_stage(stk_stage *stage) {
  ((prefetch_stage *)stage)->size = stk_stage_int(stage, "buffer_size", STK_AUTOTUNE);
  return STK_OK;
}

static bool has_room(const prefetch_stage *self) {
  if (self->size != STK_AUTOTUNE) return self->elements < self->size;
  return self->elements < 2 || (self->bytes < AUTOMATIC_BYTES && self->blocks < AUTOMATIC_BLOCKS);
}

static void tally(prefetch_stage *self, const stk_block *block, int sign) {
  self->blocks += sign;
  self->elements += sign * block->count;
  self->bytes += sign * block->bytes;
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
  if (!self->first) return stk_stage_forward(stage, stage->input, out);
  *out = pop(self);
  return STK_OK;
}

static void close_stage(stk_stage *stage) {
  prefetch_stage *self = (prefetch_stage *)stage;
  while (self->first) stk_release(pop(self));
}

const stk_stage_kind stk_prefetch_stage = {.name = "prefetch",
                                           .size = sizeof(prefetch_stage),
                                           .inputs = 1,
                                           .plan = plan,
                                           .open = open_stage,
                                           .produce = produce,
                                           .work_ahead = work_ahead,
                                           .close = close_stage};
