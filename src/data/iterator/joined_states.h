/* States that go from one number of processes to another. See plan/deal.h. */
#ifndef STK_DATA_ITERATOR_JOINED_STATES_H
#define STK_DATA_ITERATOR_JOINED_STATES_H

#include "data/iterator/state.h"

/* Takes one encoded state for each shard, in any order. Gives one as stk_state_encode does. */
stk_status stk_states_join(const stk_bytes *states, int64_t count, stk_chunk **out, int64_t *size);

static inline bool stk_state_is_joined(const stk_state *state) {
  return state->deal.source && !state->deal.hands;
}

/* Turns a joined state into that of the dataset's shard. */
stk_status stk_state_take_shard(stk_state *state, stk_dataset *dataset);

#endif
