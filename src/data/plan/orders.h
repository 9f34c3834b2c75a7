/* Which random numbers each stage draws. docs/randomness.md has the model.
 *
 * A dataset that draws has a seed, or entropy in its place, and numbers its passes. A new iterator
 * reserves a run of those numbers for each place where its plan uses the dataset, as long as the
 * loops above that place can ask for. So what a pass draws depends on no thread's timing.
 *
 * Settings of such a dataset:
 *   seed, or _entropy   with _global, which stands for the global seed, if that made the entropy
 *   reshuffle           0 if all passes are alike
 *   _per_pipeline       its passes are alike, but only within one place of one pipeline
 *   _made_in            the _function of the interleave whose function made it
 *   _first_turn         the number of its first pass */
#ifndef STK_DATA_PLAN_ORDERS_H
#define STK_DATA_PLAN_ORDERS_H

#include "data/iterator/stage.h"

/* The calls on datasets are safe from any thread. `orders` has the dataset's order_count items. */

/* For a new dataset that draws. */
void stk_orders_prepare(stk_dataset *dataset);

/* For a new iterator. Unless it `counts`, it takes the first turns, and uses up none. */
void stk_orders_reserve(stk_dataset *dataset, bool counts, stk_order *orders);

/* Makes later iterators follow one that had these. */
void stk_orders_adopt(stk_dataset *dataset, const stk_order *orders);

/* Has the plan draw alike in all processes that make this call with the same number. */
stk_status stk_orders_agree(stk_dataset *dataset, uint64_t number);

/* Equal in two processes if their next iterators draw alike in all that was agreed on. */
uint64_t stk_orders_agreed_digest(const stk_dataset *dataset);

/* For `open`. The key of a stage that reshuffles, */
uint64_t stk_stage_random_key(const stk_stage *stage);

/* the place of a map's first element, */
stk_map_place stk_stage_map_place(const stk_stage *stage);

/* and what stands for all the draws below a cache. */
uint64_t stk_stage_orders_digest(const stk_stage *stage);

#endif
