/* The placeholder in an interleave's body: the one element for which the body was opened. Settings:
 * columns, the components of it to give; without it, all. */
#include "data/stage.h"

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = 1;
  dataset->reads_argument = true;
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stage->ended = true;
  return stk_stage_argument(stage, out);
}

const stk_stage_kind stk_argument_stage = {
    .name = "argument", .size = sizeof(stk_stage), .plan = plan, .produce = produce};
