/* Counts and drops failures, and lets the stages below do so where that saves good elements.
 * Settings: _log_warning. */
#include "data/iterator/stage.h"

static stk_status open_stage(stk_stage *stage) {
  stage->scope.ignorer = stage->counters;
  return stk_stage_open_input(stage, 0, stage->scope, &stage->input);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  if (stk_stage_poll_sound(stage, stage->input) == STK_WAITING) return STK_OK;
  return stk_stage_forward(stage, stage->input, out);
}

const stk_stage_kind stk_ignore_errors_stage = {.name = "ignore_errors",
                                                .size = sizeof(stk_stage),
                                                .inputs = 1,
                                                .opens_inputs = true,
                                                .open = open_stage,
                                                .produce = produce,
                                                .mark = stk_stage_mark_input};
