/* Adds components of the interleave's argument to each element, for a function in the body that
 * uses them. Settings: columns. */
#include "base/util.h"
#include "data/iterator/stage.h"

static stk_status plan(stk_dataset *dataset) {
  dataset->reads_argument = true;
  return stk_dataset_plan_like_input(dataset);
}

static stk_status join(const stk_stage *input, stk_block *captured, int64_t count, stk_block *out) {
  stk_block *from = input->block;
  for (int i = 0; i < from->width; i++)
    out->columns[i] = stk_column_slice(&from->columns[i], input->at, count);
  for (int i = 0; i < captured->width; i++)
    for (int64_t j = 0; j < count; j++)
      STK_TRY(stk_column_append(&out->columns[from->width + i], &captured->columns[i], 0, 1));
  out->columns[out->width] = stk_column_slice(&from->columns[from->width], input->at, count);
  STK_TRY(stk_block_pin_strings(out, captured));
  return stk_block_pin_strings(out, from);
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_stage *input = stage->input;
  stk_stage_state state = stk_stage_poll(input);
  if (state == STK_WAITING) return STK_OK;
  if (state != STK_READY) return stk_stage_forward(stage, input, out);
  stk_block *captured = NULL;
  stk_status status = stk_stage_argument(stage, &captured);
  int64_t count = captured ? stk_min(stk_stage_available(input), stk_block_quota(captured)) : 1;
  if (captured) status = stk_block_create(input->block->width + captured->width, count, out);
  if (captured && *out) status = stk_block_seal(out, count, join(input, captured, count, *out));
  stk_stage_advance(input, count);
  stk_release(captured);
  return status;
}

const stk_stage_kind stk_capture_stage = {.name = "capture",
                                          .size = sizeof(stk_stage),
                                          .inputs = 1,
                                          .plan = plan,
                                          .produce = produce,
                                          .mark = stk_stage_mark_input};
