#include "data/iterator/joined_states.h"

#include <inttypes.h>

#include "data/plan/orders.h"

#define JOINABLE                                                                            \
  "a global_shuffle, its shard, and after those only map, filter, batches, ignore_errors, " \
  "prefetch "                                                                               \
  "and one repeat"

#define REFUSE(...) stk_fail(STK_FAILED_PRECONDITION, __VA_ARGS__)

/* The shuffle is the last of its plan to draw. */
static bool have_one_order(const stk_state *a, const stk_state *b) {
  stk_order first = a->orders[a->order_count - 1], second = b->orders[b->order_count - 1];
  return first.entropy == second.entropy && first.turn == second.turn;
}

static stk_status check_member(const stk_state *state, const stk_state *first, int64_t count) {
  const stk_deal *deal = &state->deal;
  if (!deal->source || !state->order_count) return REFUSE("its pipeline must be " JOINABLE);
  if (!deal->hands) return REFUSE("it has been joined already");
  if (deal->hands != count)
    return REFUSE("it is for one of %" PRId64 " shards, and %" PRId64 " states were given",
                  deal->hands, count);
  if (deal->source != first->deal.source || deal->records != first->deal.records)
    return REFUSE("its files, seed or count of epochs are not those of the first");
  if (deal->lineage != first->deal.lineage || !have_one_order(state, first))
    return REFUSE("it is from another run or epoch than the first");
  return STK_OK;
}

static stk_status sort_by_hand(const stk_bytes *encoded, int64_t count, stk_state *states,
                               const stk_deal **deals) {
  for (int64_t i = 0; i < count; i++) {
    stk_status status = stk_state_decode(encoded[i], &states[i]);
    if (!status) status = check_member(&states[i], states, count);
    if (!status && deals[states[i].deal.hand])
      status = REFUSE("an earlier one is for shard %" PRId64 " too", states[i].deal.hand);
    if (status) return stk_annotate(status, "cannot join state %" PRId64, i);
    deals[states[i].deal.hand] = &states[i].deal;
  }
  return STK_OK;
}

stk_status stk_states_join(const stk_bytes *states, int64_t count, stk_chunk **out, int64_t *size) {
  *out = NULL;
  if (count < 1) return stk_fail(STK_INVALID_ARGUMENT, "there are no states to join");
  stk_state *decoded = stk_calloc((size_t)count, sizeof *decoded + sizeof(stk_deal *));
  if (!decoded) return stk_out_of_memory();
  const stk_deal **deals = (const stk_deal **)(decoded + count);
  stk_status status = sort_by_hand(states, count, decoded, deals);
  stk_state joined = {
      .files = decoded->files, .order_count = decoded->order_count, .orders = decoded->orders};
  if (!status) status = stk_deal_join(deals, count, &joined.deal);
  if (!status) status = stk_state_encode(&joined, out, size);
  stk_free(joined.deal.pieces);
  for (int64_t i = 0; i < count; i++) stk_state_free(&decoded[i]);
  stk_free(decoded);
  return status;
}

/* Maps go on with their epochs, but each process keeps its own entropy for them. */
static stk_status keep_own_entropies(stk_state *state, stk_dataset *dataset) {
  stk_order *own = stk_calloc((size_t)state->order_count, sizeof *own);
  if (!own) return stk_out_of_memory();
  stk_orders_reserve(dataset, false, own);
  for (int64_t i = 0; i < state->order_count - 1; i++) state->orders[i].entropy = own[i].entropy;
  stk_free(own);
  return STK_OK;
}

stk_status stk_state_take_shard(stk_state *state, stk_dataset *dataset) {
  stk_deal own = stk_deal_of_plan(dataset);
  if (!own.source) return REFUSE("a joined state needs a pipeline that is " JOINABLE);
  if (own.source != state->deal.source || own.records != state->deal.records ||
      state->order_count != dataset->order_count)
    return REFUSE(
        "the joined state is from a different pipeline: its files, seed, count of epochs and "
        "random maps must all be the same");
  STK_TRY(keep_own_entropies(state, dataset));
  stk_deal_again(&state->deal, own.hand, own.hands);
  stk_release(state->position.mark);
  return stk_deal_start(dataset, state->deal.first_pass, &state->position);
}
