/* The placeholder in an interleave's body: the one element for which the body was opened. Settings:
 * columns, the components of it to give; without it, all. */
#include "data/iterator/stage.h"

static stk_status plan(stk_dataset *dataset) {
  dataset->cardinality = 1;
  dataset->reads_argument = true;
  return STK_OK;
}

/* A copy, since a loop may give the argument again, and a consumer may write to an element. */
static stk_status produce(stk_stage *stage, stk_block **out) {
  stage->ended = true;
  stk_block *argument = NULL;
  STK_TRY(stk_stage_argument(stage, &argument));
  stk_status status = stk_block_create(argument->width, 1, out);
  if (!status) status = stk_block_seal(out, 1, stk_block_append(*out, argument, 0, 1));
  stk_release(argument);
  return status;
}

const stk_stage_kind stk_argument_stage = {
    .name = "argument", .size = sizeof(stk_stage), .plan = plan, .produce = produce};
