/* Keeps elements by their numbers, for take, skip and shard. Failures pass, and have no number.
 * Settings: first (none if negative), step, and stop (no limit if negative). */
#include "base/util.h"
#include "data/stage.h"

typedef struct {
  stk_stage stage;
  int64_t first, step, stop;
  int64_t seen;
  stk_gather gather;
} select_stage;

static int64_t or_endless(int64_t number) { return number < 0 ? INT64_MAX : number; }

static stk_status plan(stk_dataset *dataset) {
  const stk_settings *settings = dataset->settings;
  STK_TRY(stk_dataset_require(dataset, "step", 1, 1));
  if (stk_settings_find(settings, "first.argument") || stk_settings_find(settings, "stop.argument"))
    return STK_OK;
  int64_t first = or_endless(stk_settings_int(settings, "first", 0));
  int64_t stop = stk_settings_int(settings, "stop", -1);
  int64_t count = dataset->inputs[0]->cardinality;
  if (stop == 0 || (stop > 0 && count != STK_UNKNOWN_CARDINALITY))
    count = stk_min(stop, or_endless(count));
  if (count >= 0)
    count = count > first ? (count - first - 1) / stk_settings_int(settings, "step", 1) + 1 : 0;
  dataset->cardinality = count;
  return STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  select_stage *self = (select_stage *)stage;
  self->first = or_endless(stk_stage_int(stage, "first", 0));
  self->step = stk_max(stk_stage_int(stage, "step", 1), 1);
  self->stop = or_endless(stk_stage_int(stage, "stop", -1));
  self->seen = stk_mark_value(stage->mark, 0);
  return self->seen < 0 ? stk_bad_mark() : STK_OK;
}

static stk_mark *mark(stk_stage *stage) {
  return stk_stage_mark_values(stage, &((select_stage *)stage)->seen, 1);
}

/* Consumes `count` elements, of which the first is kept. */
static stk_status take_every_step(select_stage *self, int64_t count, stk_block **out) {
  stk_stage *input = self->stage.input;
  if (self->step == 1) return stk_stage_take(input, count, out);
  stk_status status = stk_pins_add(&self->gather.sources, input->block);
  for (int64_t i = 0; !status && i <= (count - 1) / self->step; i++)
    stk_gather_pick(&self->gather, input->block, input->at + i * self->step);
  stk_stage_advance(input, count);
  /* A few strings should not keep a whole block alive. */
  return status ? status : stk_gather_finish(&self->gather, self->step >= 4, out);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  select_stage *self = (select_stage *)stage;
  stk_stage *input = stage->input;
  while (self->seen < self->stop) {
    stk_stage_state state = stk_stage_poll(input);
    if (state != STK_READY)
      return state == STK_WAITING ? STK_OK : stk_stage_forward(stage, input, out);
    int64_t count = stk_min(stk_stage_available(input), self->stop - self->seen);
    int64_t past = self->seen - self->first;
    int64_t unwanted = past < 0 ? -past : (self->step - past % self->step) % self->step;
    if (unwanted || self->step > 1)
      count = stk_min(count, unwanted ? unwanted : STK_BLOCK_ELEMENTS);
    self->seen += count;
    if (!unwanted) return take_every_step(self, count, out);
    stk_stage_advance(input, count);
  }
  stk_stage_close(&stage->input);
  stage->ended = true;
  return STK_OK;
}

const stk_stage_kind stk_select_stage = {.name = "select",
                                         .size = sizeof(select_stage),
                                         .inputs = 1,
                                         .plan = plan,
                                         .open = open_stage,
                                         .produce = produce,
                                         .mark = mark};
