/* The placeholder in an interleave's body: the one element for which the body was opened. */
#include "data/stage.h"

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = 1;
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stage->ended = true;
  if (!stage->scope.argument)
    return stk_fail(STK_FAILED_PRECONDITION,
                    "this dataset was made from the argument of an interleave function, and can "
                    "be read only by that interleave");
  *out = stk_retain(stage->scope.argument);
  return STK_OK;
}

const stk_stage_kind stk_argument_stage = {
    .name = "argument", .size = sizeof(stk_stage), .plan = plan, .produce = produce};
