/* Random int64 values without end: below 2^32, or with weights, an index drawn by those. An input
 * gives new weights for each draw. Settings: weights (float64), and those of orders.h. */
#include <math.h>

#include "base/util.h"
#include "data/columns/random.h"
#include "data/iterator/random_keys.h"
#include "data/iterator/stage.h"

typedef struct {
  stk_stage stage;
  uint64_t key;
} draws_stage;

static stk_status add_weights(const double *weights, int64_t count, double *total) {
  bool sound = true;
  for (int64_t i = 0; weights && i < count; i++) {
    sound &= weights[i] >= 0;
    *total += weights[i];
  }
  if (sound && *total > 0 && isfinite(*total)) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT,
                  "weights must be finite float64 values, none negative and some positive");
}

static const double *fixed_weights(const stk_dataset *dataset, int64_t *count) {
  return stk_setting_values(stk_settings_find(dataset->settings, "weights"), STK_F64, count);
}

static stk_status plan(stk_dataset *dataset) {
  if (dataset->input_count) return stk_dataset_plan_like_input(dataset);
  dataset->cardinality = STK_INFINITE_CARDINALITY;
  int64_t count = 0;
  const double *weights = fixed_weights(dataset, &count);
  return weights ? add_weights(weights, count, &(double){0}) : STK_OK;
}

static stk_status open_stage(stk_stage *stage) {
  ((draws_stage *)stage)->key = stk_random_bits(stk_stage_random_key(stage), 1);
  return stage->input ? STK_OK : stk_stage_open_anywhere(stage);
}

static int64_t draw_index(uint64_t bits, const double *weights, int64_t count, double total) {
  double left = (double)(bits >> 11) * 0x1p-53 * total;
  int64_t chosen = 0;
  for (int64_t i = 0; i < count && left >= 0; i++) {
    if (weights[i] > 0) chosen = i;
    left -= weights[i];
  }
  return chosen;
}

static stk_status fill(stk_stage *stage, const double *weights, int64_t choices, int64_t count,
                       stk_column *column) {
  double total = 0;
  if (weights || stage->input) STK_TRY(add_weights(weights, choices, &total));
  void *values = NULL;
  STK_TRY(stk_column_extend(column, (stk_shape){STK_I64, 0, NULL}, count, &values));
  uint64_t key = ((draws_stage *)stage)->key;
  for (int64_t i = 0, first = stk_stage_produced(stage); i < count; i++) {
    uint64_t bits = stk_random_bits(key, (uint64_t)(first + i));
    ((int64_t *)values)[i] =
        weights ? draw_index(bits, weights, choices, total) : (int64_t)(bits >> 32);
  }
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  stk_stage *input = stage->input;
  stk_stage_state state = input ? stk_stage_poll(input) : STK_READY;
  if (state == STK_WAITING) return STK_OK;
  if (state != STK_READY) return stk_stage_forward(stage, input, out);
  int64_t choices = 0;
  const double *weights = fixed_weights(stage->dataset, &choices);
  if (input && input->block->width && input->block->columns[0].dtype == STK_F64) {
    weights = stk_column_at(&input->block->columns[0], input->at);
    choices = stk_shape_elements(stk_column_shape(&input->block->columns[0], input->at));
  }
  int64_t count = input ? 1 : STK_BLOCK_ELEMENTS;
  stk_status status = stk_block_create(1, 0, out);
  if (!status)
    status = stk_block_seal(out, count, fill(stage, weights, choices, count, &(*out)->columns[0]));
  if (input) stk_stage_advance(input, 1);
  return status;
}

const stk_stage_kind stk_draws_stage = {.name = "draws",
                                        .size = sizeof(draws_stage),
                                        .inputs = STK_OPTIONAL_INPUT,
                                        .reshuffles = true,
                                        .plan = plan,
                                        .open = open_stage,
                                        .produce = produce,
                                        .mark = stk_stage_mark_input};
