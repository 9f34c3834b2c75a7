/* Declares how many items its input has, and fails where that proves wrong. Settings: count, or
 * STK_INFINITE_CARDINALITY; and _cause, what a failure means. */
#include <inttypes.h>

#include "base/util.h"
#include "data/iterator/stage.h"
#include "data/ops/support.h"

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = stk_settings_int(dataset->settings, "count", 0);
  return stk_dataset_require(dataset, "count", 0, STK_INFINITE_CARDINALITY);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_stage *input = stage->input;
  int64_t count = stage->dataset->cardinality;
  int64_t left = count < 0 ? INT64_MAX : count - input->consumed;
  stk_stage_state state = stk_stage_poll(input);
  if (state == STK_WAITING) return STK_OK;
  if (state == STK_FAILED) return stk_stage_take_failure(input);
  if (state == STK_READY && left > 0)
    return stk_stage_take(input, stk_min(stk_stage_available(input), left), out);
  stage->ended = true;
  if (state == STK_ENDED && left <= 0) return STK_OK;
  stk_status failure =
      stk_fail(STK_FAILED_PRECONDITION,
               "assert_cardinality(%" PRId64 "): the dataset has %s%" PRId64 " elements", count,
               state == STK_READY ? "more than " : "", input->consumed);
  stk_bytes cause = stk_text_setting(stage->dataset->settings, "_cause");
  return cause.size ? stk_annotate(failure, "%.*s", (int)cause.size, cause.data) : failure;
}

const stk_stage_kind stk_counted_stage = {.name = "counted",
                                          .size = sizeof(stk_stage),
                                          .inputs = 1,
                                          .plan = plan,
                                          .produce = produce,
                                          .mark = stk_stage_mark_input};
