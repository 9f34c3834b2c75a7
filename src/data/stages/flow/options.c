/* Sets the budgets of any iterator over a plan that includes it. Settings: thread_budget, and
 * memory_budget in bytes; 0 leaves one as it was. */
#include "data/iterator/stage.h"

static stk_status plan(stk_dataset *dataset) {
  STK_TRY(stk_dataset_require(dataset, "thread_budget", 0, 0));
  STK_TRY(stk_dataset_require(dataset, "memory_budget", 0, 0));
  int64_t threads = stk_settings_int(dataset->settings, "thread_budget", 0);
  int64_t bytes = stk_settings_int(dataset->settings, "memory_budget", 0);
  if (threads) dataset->thread_budget = threads;
  if (bytes) dataset->memory_budget = bytes;
  return stk_dataset_plan_like_input(dataset);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  return stk_stage_forward(stage, stage->input, out);
}

const stk_stage_kind stk_options_stage = {.name = "options",
                                          .size = sizeof(stk_stage),
                                          .inputs = 1,
                                          .plan = plan,
                                          .produce = produce,
                                          .mark = stk_stage_mark_input};
