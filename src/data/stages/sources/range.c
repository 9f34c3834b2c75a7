/* The int64 values from start, by step, up to but not including stop. Settings: start, step, and
 * stop, without which it is endless and wraps around. */
#include "base/util.h"
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  int64_t start, step, count;
} range_stage;

static stk_status count_values(int64_t start, int64_t stop, int64_t step, int64_t *count) {
  if (!step) return stk_fail(STK_INVALID_ARGUMENT, "a range's step must not be 0");
  __int128 span = (__int128)stop - start;
  __int128 values = (span + step - (step > 0 ? 1 : -1)) / step;
  *count = values < 0 ? 0 : values > INT64_MAX ? INT64_MAX : (int64_t)values;
  return STK_OK;
}

static bool is_endless(const stk_dataset *dataset) {
  return !stk_settings_find(dataset->settings, "stop") &&
         !stk_settings_find(dataset->settings, "stop.argument");
}

static stk_status plan(stk_dataset *dataset) {
  const stk_settings *settings = dataset->settings;
  if (is_endless(dataset)) dataset->cardinality = STK_INFINITE_CARDINALITY;
  if (is_endless(dataset) || dataset->reads_argument) return STK_OK;
  return count_values(stk_settings_int(settings, "start", 0), stk_settings_int(settings, "stop", 0),
                      stk_settings_int(settings, "step", 1), &dataset->cardinality);
}

static stk_status open_stage(stk_stage *stage) {
  range_stage *self = (range_stage *)stage;
  self->start = stk_stage_int(stage, "start", 0);
  self->step = stk_stage_int(stage, "step", 1);
  self->count = INT64_MAX;
  if (!is_endless(stage->dataset))
    STK_TRY(count_values(self->start, stk_stage_int(stage, "stop", 0), self->step, &self->count));
  return stk_stage_open_anywhere(stage);
}

static stk_status fill(const range_stage *self, int64_t count, stk_column *column) {
  void *values = NULL;
  STK_TRY(stk_column_extend(column, (stk_shape){STK_I64, 0, NULL}, count, &values));
  for (int64_t i = 0; i < count; i++)
    ((uint64_t *)values)[i] =
        (uint64_t)self->start + (uint64_t)(self->stage.consumed + i) * (uint64_t)self->step;
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  range_stage *self = (range_stage *)stage;
  int64_t count = stk_min(self->count - stage->consumed, STK_BLOCK_ELEMENTS);
  stage->ended = count <= 0;
  if (stage->ended) return STK_OK;
  STK_TRY(stk_block_create(1, 0, out));
  return stk_block_seal(out, count, fill(self, count, &(*out)->columns[0]));
}

const stk_stage_kind stk_range_stage = {.name = "range",
                                        .size = sizeof(range_stage),
                                        .plan = plan,
                                        .open = open_stage,
                                        .produce = produce};
