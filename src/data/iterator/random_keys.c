#include "data/iterator/random_keys.h"

#include "data/columns/random.h"
#include "data/iterator/release_0_1.h"
#include "data/plan/orders.h"

/* No pass of a reshuffle is the fixed order of the same seed. */
#define FIRST_RESHUFFLE (UINT64_C(1) << 63)

/* Finds the orders of the stage's dataset and its inputs among the iterator's. */
static const stk_order *orders_of(const stk_stage *stage) {
  const stk_order *orders = stage->scope.iteration->orders;
  for (; stage->parent; stage = stage->parent) {
    const stk_dataset *above = stage->parent->dataset;
    orders += above->draws;
    for (int i = 0; i < stage->scope.branch; i++) orders += above->inputs[i]->order_count;
  }
  return orders;
}

/* Which opening of its dataset a stage is, counted over the loops above it: inner + outer. */
typedef struct {
  uint64_t inner; /* from the loops inside the function that made the dataset */
  uint64_t outer;
} pass_number;

static pass_number pass_of(const stk_stage *stage) {
  uint64_t function = (uint64_t)stk_settings_int(stage->dataset->settings, "_made_in", 0),
           weight = 1;
  pass_number pass = {0};
  uint64_t *part = &pass.inner;
  for (; stage->parent; stage = stage->parent) {
    const stk_dataset *above = stage->parent->dataset;
    if (above->kind->freezes ||
        (function && function == stk_function_of(above, stage->scope.branch)))
      part = &pass.outer;
    *part += stage->scope.round * weight;
    if (above->kind->freezes) break;
    weight *= stk_rounds_of(above, stage->scope.branch);
  }
  return pass;
}

static uint64_t turn_of(const stk_stage *stage, stk_order order) {
  if (order.is_of_0_1)
    return stk_settings_int(stage->dataset->settings, "reshuffle", 1)
               ? stk_0_1_epoch(stage, order.turn)
               : 0;
  pass_number pass = pass_of(stage);
  switch (stk_renewal_of(stage->dataset)) {
    case STK_NEVER: return 0;
    case STK_EACH_PIPELINE: return order.turn;
    case STK_EACH_BODY: return order.turn + pass.outer;
    case STK_WITHIN_BODY: return FIRST_RESHUFFLE + order.turn + pass.inner;
    default: return FIRST_RESHUFFLE + order.turn + pass.inner + pass.outer;
  }
}

uint64_t stk_stage_random_key(const stk_stage *stage) {
  stk_order order = *orders_of(stage);
  uint64_t seed = (uint64_t)stk_stage_int(stage, "seed", (int64_t)order.entropy);
  return stk_random_bits(stk_random_bits(seed, 0), turn_of(stage, order));
}

stk_map_place stk_stage_map_place(const stk_stage *stage) {
  if (!stage->dataset->draws) return (stk_map_place){0};
  stk_order order = *orders_of(stage);
  if (order.is_of_0_1)
    return (stk_map_place){.epoch = stk_0_1_epoch(stage, order.turn), .entropy = order.entropy};
  pass_number pass = pass_of(stage);
  return (stk_map_place){.epoch = pass.inner + pass.outer,
                         .entropy = stk_random_bits(order.entropy, order.turn) | STK_AFTER_0_1};
}

static uint64_t mix_orders(uint64_t hash, const stk_dataset *dataset, const stk_order *orders) {
  if (dataset->draws && stk_settings_find(dataset->settings, "_entropy"))
    hash = stk_random_bits(hash, orders->entropy);
  if (dataset->draws && !orders->is_of_0_1) hash = stk_random_bits(hash, orders->turn);
  orders += dataset->draws;
  for (int i = 0; i < dataset->input_count; orders += dataset->inputs[i++]->order_count)
    if (dataset->inputs[i]->order_count) hash = mix_orders(hash, dataset->inputs[i], orders);
  return hash;
}

uint64_t stk_stage_orders_digest(const stk_stage *stage) {
  return mix_orders(0, stage->dataset, orders_of(stage));
}
