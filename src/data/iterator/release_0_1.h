/* The rules of release 0.1.0, for the states, saved steps and caches that it stored. There all the
 * stages of an iterator drew by one epoch, which loops changed on its way down. */
#ifndef STK_DATA_ITERATOR_RELEASE_0_1_H
#define STK_DATA_ITERATOR_RELEASE_0_1_H

#include "data/iterator/stage.h"
#include "data/iterator/state.h"

/* Set in the entropy of a map's place, unless its ops draw as they did then. */
#define STK_AFTER_0_1 (UINT64_C(1) << 63)

/* Turns a state of version 1, which was saved from a plan like this, into one of today's. */
stk_status stk_0_1_upgrade_state(stk_state *state, const stk_dataset *dataset);

/* The stage's, if the iterator's is `epoch`. */
uint64_t stk_0_1_epoch(const stk_stage *stage, uint64_t epoch);

/* Whether the name that its cache had covers all that the dataset's elements depend on. */
bool stk_0_1_cache_is_fresh(const stk_dataset *dataset);

#endif
