/* Reads its inputs one after another. */
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  int64_t current;
} concatenate_stage;

static stk_status plan(stk_dataset *dataset) {
  int64_t total = 0;
  bool known = true;
  for (int i = 0; i < dataset->input_count; i++) {
    int64_t each = dataset->inputs[i]->cardinality;
    if (each == STK_INFINITE_CARDINALITY) dataset->cardinality = each;
    known = known && each >= 0 && !__builtin_add_overflow(total, each, &total);
  }
  if (known) dataset->cardinality = total;
  return STK_OK;
}

static stk_status open_current(concatenate_stage *self, stk_position position) {
  stk_stage *stage = &self->stage;
  return stk_stage_open(stage, (int)self->current, 0, stage->scope, position, &stage->input);
}

static stk_status open_stage(stk_stage *stage) {
  concatenate_stage *self = (concatenate_stage *)stage;
  self->current = stk_mark_value(stage->mark, 0);
  if (self->current < 0 || self->current >= stage->dataset->input_count) return stk_bad_mark();
  return open_current(self, stk_mark_input(stage->mark, 0));
}

static stk_mark *mark(stk_stage *stage) {
  return stk_stage_mark_values(stage, &((concatenate_stage *)stage)->current, 1);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  concatenate_stage *self = (concatenate_stage *)stage;
  stk_stage_state state = STK_ENDED;
  while (!stage->input || (state = stk_stage_poll(stage->input)) == STK_ENDED) {
    stk_stage_close(&stage->input);
    stage->ended = ++self->current == stage->dataset->input_count;
    if (stage->ended) return STK_OK;
    STK_TRY(open_current(self, (stk_position){0}));
  }
  return state == STK_WAITING ? STK_OK : stk_stage_forward(stage, stage->input, out);
}

const stk_stage_kind stk_concatenate_stage = {.name = "concatenate",
                                              .size = sizeof(concatenate_stage),
                                              .inputs = STK_SOME_INPUTS,
                                              .opens_inputs = true,
                                              .plan = plan,
                                              .open = open_stage,
                                              .produce = produce,
                                              .mark = mark};
