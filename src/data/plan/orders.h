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

#include "data/plan/stage_kind.h"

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

/* When a dataset that draws takes a new order. */
typedef enum {
  STK_EACH_PASS,     /* takes the next turn whenever it is opened */
  STK_EACH_EPOCH,    /* a map under the global seed; all of one pipeline share a turn */
  STK_EACH_PIPELINE, /* _per_pipeline */
  STK_EACH_BODY,     /* has one order each time that its function runs */
  STK_WITHIN_BODY,   /* seeded, so it starts again each time that its function runs */
  STK_NEVER,
} stk_renewal;

stk_renewal stk_renewal_of(const stk_dataset *dataset);

/* How often one pass opens this input. */
uint64_t stk_rounds_of(const stk_dataset *dataset, int branch);

/* The function whose datasets this input is, or 0. */
uint64_t stk_function_of(const stk_dataset *dataset, int branch);

#endif
