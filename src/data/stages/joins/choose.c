/* For each int64 of the first input, the next item of the further input that has that index.
 * Settings: stop_on_empty; without it, an index of an input that has ended is passed over. */
#include <inttypes.h>

#include "data/iterator/demand.h"

typedef struct {
  stk_stage stage;
  stk_stage **inputs;
  bool stops_on_empty;
  uint64_t round;
  stk_gather gather;
} choose_stage;

static stk_status open_stage(stk_stage *stage) {
  choose_stage *self = (choose_stage *)stage;
  self->stops_on_empty = stk_stage_int(stage, "stop_on_empty", 0);
  return stk_stage_open_inputs(stage, stage->scope, &self->inputs);
}

static void close_stage(stk_stage *stage) { stk_free((void *)((choose_stage *)stage)->inputs); }

static stk_mark *mark(stk_stage *stage) {
  return stk_stage_mark_inputs(stage, ((choose_stage *)stage)->inputs);
}

/* Polling is what sets an input going. */
static void work_ahead(stk_stage *stage) {
  for (int i = 1; i < stage->dataset->input_count; i++)
    stk_stage_poll(((choose_stage *)stage)->inputs[i]);
}

/* The input that the next index names, or NULL if it names none. */
static stk_stage *chosen(const choose_stage *self) {
  const stk_stage *indices = self->inputs[0];
  const stk_column *column = &indices->block->columns[0];
  if (indices->block->width != 1 || column->dtype != STK_I64 || column->rank) return NULL;
  int64_t index = *(const int64_t *)stk_column_at(column, indices->at);
  return index >= 0 && index < self->stage.dataset->input_count - 1 ? self->inputs[1 + index]
                                                                    : NULL;
}

static int64_t needs(const stk_stage *stage, const stk_stage *input, int64_t wanted) {
  const choose_stage *self = (const choose_stage *)stage;
  if (wanted == STK_ANY_DEMAND) return wanted;
  wanted -= self->gather.count;
  if (input == self->inputs[0]) return wanted;
  return wanted > 0 && self->inputs[0]->block && input == chosen(self);
}

static bool all_have_ended(const choose_stage *self) {
  for (int i = 1; i < self->stage.dataset->input_count; i++)
    if (stk_stage_state_of(self->inputs[i]) != STK_ENDED) return false;
  return true;
}

/* Picks until the block is full or something other than an element comes next. */
static stk_status pick_elements(choose_stage *self) {
  stk_stage *indices = self->inputs[0];
  int64_t quota = 1;
  self->round++;
  while (self->gather.count < quota && stk_stage_poll(indices) == STK_READY) {
    stk_stage *from = chosen(self);
    stk_stage_state state = from ? stk_stage_poll(from) : STK_FAILED;
    if (state == STK_READY) {
      if (!self->gather.count) quota = stk_block_quota(from->block);
      STK_TRY(stk_stage_pick(from, &self->gather, self->round));
    } else if (state != STK_ENDED || self->stops_on_empty || all_have_ended(self)) {
      break;
    }
    stk_stage_advance(indices, 1);
  }
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  choose_stage *self = (choose_stage *)stage;
  stk_stage *indices = self->inputs[0];
  stk_status status = pick_elements(self);
  if (status) stk_gather_clear(&self->gather);
  if (status || self->gather.count)
    return status ? status : stk_gather_finish(&self->gather, false, out);
  if (indices->failure) return stk_stage_take_failure(indices);
  stk_stage *from = indices->block ? chosen(self) : indices;
  if (from && !from->failure) {
    stage->ended = from->ended;
    return STK_OK;
  }
  stk_stage_advance(indices, 1);
  if (from) return stk_stage_take_failure(from);
  return stk_fail(STK_INVALID_ARGUMENT, "choice %" PRId64 " is not an int64 from 0 to %d",
                  indices->consumed - 1, stage->dataset->input_count - 2);
}

const stk_stage_kind stk_choose_stage = {.name = "choose",
                                         .size = sizeof(choose_stage),
                                         .inputs = STK_SOME_INPUTS,
                                         .opens_inputs = true,
                                         .open = open_stage,
                                         .produce = produce,
                                         .work_ahead = work_ahead,
                                         .needs = needs,
                                         .mark = mark,
                                         .close = close_stage};
