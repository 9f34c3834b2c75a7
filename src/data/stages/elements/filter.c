/* Keeps the elements whose last component, a bool, is true, and drops that component. Settings:
 * stops, to end at the first that is false. */
#include "base/util.h"
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  stk_gather gather;
} filter_stage;

static stk_status take_kept(filter_stage *self, stk_block **out) {
  stk_stage *input = self->stage.input;
  stk_block *from = input->block;
  const stk_column *verdicts = &from->columns[stk_max(from->width - 1, 0)];
  if (verdicts->dtype != STK_BOOL || verdicts->rank) {
    stk_stage_advance(input, 1);
    return stk_fail(STK_INVALID_ARGUMENT, "filter: the predicate must return one bool");
  }
  const unsigned char *keep = stk_column_at(verdicts, input->at);
  int64_t count = stk_min(stk_stage_available(input), STK_BLOCK_ELEMENTS);
  const unsigned char *first_false = memchr(keep, 0, (size_t)count);
  if (!first_false) return stk_stage_take(input, count, out);
  if (stk_stage_int(&self->stage, "stops", 0)) {
    self->stage.ended = first_false == keep;
    return self->stage.ended ? STK_OK : stk_stage_take(input, first_false - keep, out);
  }
  stk_status status = stk_pins_add(&self->gather.sources, from);
  for (int64_t i = 0; !status && i < count; i++)
    if (keep[i]) stk_gather_pick(&self->gather, from, input->at + i);
  stk_stage_advance(input, count);
  /* A few strings should not keep a whole block alive. */
  return status ? status : stk_gather_finish(&self->gather, 4 * self->gather.count <= count, out);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_block *kept = NULL;
  while (!kept) {
    stk_stage_state state = stage->ended ? STK_WAITING : stk_stage_poll(stage->input);
    if (state != STK_READY)
      return state == STK_WAITING ? STK_OK : stk_stage_forward(stage, stage->input, out);
    STK_TRY(take_kept((filter_stage *)stage, &kept));
  }
  stk_status status = stk_block_project(kept, NULL, kept->width - 1, out);
  stk_release(kept);
  return status;
}

const stk_stage_kind stk_filter_stage = {.name = "filter",
                                         .size = sizeof(filter_stage),
                                         .inputs = 1,
                                         .produce = produce,
                                         .mark = stk_stage_mark_input};
