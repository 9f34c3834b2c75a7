/* Reads its input again and again, until a pass has no elements. Settings: count, endless if
 * negative. */
#include "data/random.h"
#include "data/stage.h"

typedef struct {
  stk_stage stage;
  int64_t passes; /* begun */
  bool pass_is_empty;
} repeat_stage;

static stk_status plan(stk_dataset *dataset) {
  int64_t count = stk_settings_int(dataset->settings, "count", -1);
  int64_t each = dataset->inputs[0]->cardinality;
  if (count == 0 || each == 0)
    dataset->cardinality = 0;
  else if (count < 0 || each == STK_INFINITE_CARDINALITY)
    dataset->cardinality = STK_INFINITE_CARDINALITY;
  else if (each < 0 || __builtin_mul_overflow(count, each, &dataset->cardinality))
    dataset->cardinality = STK_UNKNOWN_CARDINALITY;
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  repeat_stage *self = (repeat_stage *)stage;
  stk_stage_state state = STK_ENDED;
  while (!stage->input || (state = stk_stage_poll(stage->input)) == STK_ENDED) {
    stk_stage_close(&stage->input);
    stage->ended = self->pass_is_empty || self->passes == stk_stage_int(stage, "count", -1);
    if (stage->ended) return STK_OK;
    stk_scope scope = stage->scope;
    scope.epoch = stk_random_bits(scope.epoch, (uint64_t)self->passes++);
    self->pass_is_empty = true;
    STK_TRY(stk_stage_open(stage, stage->dataset->inputs[0], scope, &stage->input));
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
                                         .produce = produce};
