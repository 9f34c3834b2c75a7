/* Reads its input again and again, until a pass has no elements. Settings: count, endless if
 * negative. */
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  int64_t count;
  int64_t passes; /* begun */
  bool pass_is_empty;
} repeat_stage;

static stk_status plan(stk_dataset *dataset) {
  int64_t count = stk_settings_int(dataset->settings, "count", -1);
  int64_t each = dataset->inputs[0]->cardinality;
  if (stk_settings_find(dataset->settings, "count.argument")) return STK_OK;
  if (count == 0 || each == 0)
    dataset->cardinality = 0;
  else if (count < 0 || each == STK_INFINITE_CARDINALITY)
    dataset->cardinality = STK_INFINITE_CARDINALITY;
  else if (each < 0 || __builtin_mul_overflow(count, each, &dataset->cardinality))
    dataset->cardinality = STK_UNKNOWN_CARDINALITY;
  return STK_OK;
}

static stk_status open_pass(stk_stage *stage, int64_t pass, stk_position position) {
  return stk_stage_open(stage, 0, (uint64_t)pass, stage->scope, position, &stage->input);
}

static stk_mark *mark(stk_stage *stage) {
  return stk_stage_mark_values(stage, &((repeat_stage *)stage)->passes, 1);
}

static stk_status open_stage(stk_stage *stage) {
  repeat_stage *self = (repeat_stage *)stage;
  self->count = stk_stage_int(stage, "count", -1);
  self->passes = stk_mark_value(stage->mark, 0);
  if ((uint64_t)self->passes > INT64_MAX / 2 || (self->count >= 0 && self->passes > self->count))
    return stk_bad_mark();
  return self->passes > 0 ? open_pass(stage, self->passes - 1, stk_mark_input(stage->mark, 0))
                          : STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  repeat_stage *self = (repeat_stage *)stage;
  stk_stage_state state = STK_ENDED;
  while (!stage->input || (state = stk_stage_poll(stage->input)) == STK_ENDED) {
    stk_stage_close(&stage->input);
    stage->ended = self->pass_is_empty || self->passes == self->count;
    if (stage->ended) return STK_OK;
    /* What is left of a pass that was dealt again may be nothing. */
    self->pass_is_empty = self->passes >= stage->scope.iteration->deal.end_pass;
    STK_TRY(open_pass(stage, self->passes++, (stk_position){0}));
  }
  if (state == STK_WAITING) return STK_OK;
  if (state == STK_READY) self->pass_is_empty = false;
  return stk_stage_forward(stage, stage->input, out);
}

const stk_stage_kind stk_repeat_stage = {.name = "repeat",
                                         .size = sizeof(repeat_stage),
                                         .inputs = 1,
                                         .opens_inputs = true,
                                         .plan = plan,
                                         .open = open_stage,
                                         .produce = produce,
                                         .mark = mark};
