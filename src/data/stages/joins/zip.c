/* Joins the components of one element from each input, until any input ends. A failure takes one
 * item from every input, so that they stay in step. */
#include "base/util.h"
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  stk_stage **inputs;
} zip_stage;

static stk_status plan(stk_dataset *dataset) {
  int64_t least = STK_INFINITE_CARDINALITY;
  for (int i = 0; i < dataset->input_count; i++) {
    int64_t each = dataset->inputs[i]->cardinality;
    if (each == STK_UNKNOWN_CARDINALITY) return STK_OK;
    if (each >= 0 && (least < 0 || each < least)) least = each;
  }
  dataset->cardinality = least;
  return STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  stk_scope scope = stage->scope;
  scope.ignorer = NULL; /* an input that skipped a record by itself would fall out of step */
  return stk_stage_open_inputs(stage, scope, &((zip_stage *)stage)->inputs);
}

static void close_stage(stk_stage *stage) { stk_free((void *)((zip_stage *)stage)->inputs); }

static stk_mark *mark(stk_stage *stage) {
  return stk_stage_mark_inputs(stage, ((zip_stage *)stage)->inputs);
}

static stk_status take_failure(stk_stage **inputs, int count) {
  stk_status first = STK_OK;
  for (int i = 0; i < count; i++) {
    if (inputs[i]->block)
      stk_stage_advance(inputs[i], 1);
    else if (inputs[i]->failure && first)
      stk_status_free(stk_stage_take_failure(inputs[i]));
    else if (inputs[i]->failure)
      first = stk_stage_take_failure(inputs[i]);
  }
  return first;
}

/* The origins are those of the first input that has any. */
static stk_status join(stk_stage **inputs, int input_count, int64_t count, stk_block *out) {
  stk_column *column = out->columns;
  stk_column *origins = &out->columns[out->width];
  for (int i = 0; i < input_count; i++) {
    stk_block *from = inputs[i]->block;
    for (int j = 0; j < from->width; j++)
      *column++ = stk_column_slice(&from->columns[j], inputs[i]->at, count);
    if (!origins->count && stk_column_bytes(&from->columns[from->width], inputs[i]->at, count))
      *origins = stk_column_slice(&from->columns[from->width], inputs[i]->at, count);
    STK_TRY(stk_block_pin_strings(out, from));
  }
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_stage **inputs = ((zip_stage *)stage)->inputs;
  int input_count = stage->dataset->input_count;
  bool waiting = false;
  bool failed = false;
  int64_t count = INT64_MAX;
  int width = 0;
  for (int i = 0; i < input_count; i++) {
    stk_stage_state state = stk_stage_poll(inputs[i]);
    stage->ended = state == STK_ENDED && !waiting && !failed;
    if (stage->ended) return STK_OK;
    waiting |= state == STK_WAITING;
    failed |= state == STK_FAILED;
    if (state != STK_READY) continue;
    count = stk_min(count, stk_stage_available(inputs[i]));
    width += inputs[i]->block->width;
  }
  if (waiting) return STK_OK;
  if (failed) return take_failure(inputs, input_count);
  stk_status status = stk_block_create(width, 0, out);
  if (!status) status = stk_block_seal(out, count, join(inputs, input_count, count, *out));
  for (int i = 0; i < input_count; i++) stk_stage_advance(inputs[i], count);
  return status;
}

const stk_stage_kind stk_zip_stage = {.name = "zip",
                                      .size = sizeof(zip_stage),
                                      .inputs = STK_SOME_INPUTS,
                                      .opens_inputs = true,
                                      .plan = plan,
                                      .open = open_stage,
                                      .produce = produce,
                                      .mark = mark,
                                      .close = close_stage};
