#include "data/iterator/release_0_1.h"

#include "data/columns/random.h"

/* Version 1 lists only the datasets that have entropy. Returns how many of those it has passed. */
static int64_t spread(const stk_state *state, int64_t seen, const stk_dataset *dataset,
                      stk_order *orders) {
  if (dataset->draws)
    *orders = (stk_order){
        .turn = state->epoch_of_0_1, .next = state->epoch_of_0_1 + 1, .is_of_0_1 = true};
  if (stk_settings_find(dataset->settings, "_entropy") && seen++ < state->order_count)
    orders->entropy = state->orders[seen - 1].entropy;
  orders += dataset->draws;
  for (int i = 0; i < dataset->input_count; orders += dataset->inputs[i++]->order_count)
    seen = spread(state, seen, dataset->inputs[i], orders);
  return seen;
}

stk_status stk_0_1_upgrade_state(stk_state *state, const stk_dataset *dataset) {
  stk_order *orders = stk_calloc((size_t)dataset->order_count, sizeof *orders);
  if (!orders) return stk_out_of_memory();
  bool fits = spread(state, 0, dataset, orders) == state->order_count;
  stk_free(state->orders);
  state->orders = orders;
  state->order_count = dataset->order_count;
  state->began_in_0_1 = true;
  return fits ? STK_OK : stk_bad_mark();
}

uint64_t stk_0_1_epoch(const stk_stage *stage, uint64_t epoch) {
  if (!stage->parent) return epoch;
  const stk_stage_kind *above = stage->parent->dataset->kind;
  int branch = stage->scope.branch;
  if (above->freezes) return stage->scope.round;
  epoch = stk_0_1_epoch(stage->parent, epoch);
  if (above == &stk_repeat_stage || (above == &stk_interleave_stage && branch))
    return stk_random_bits(epoch, stage->scope.round);
  return above == &stk_concatenate_stage && branch ? stk_random_bits(epoch, (uint64_t)branch)
                                                   : epoch;
}

bool stk_0_1_cache_is_fresh(const stk_dataset *dataset) {
  return !dataset->reads_files && !dataset->calls_host && !dataset->seeding;
}
