/* How the order of a global shuffle is dealt out among processes, and dealt again among others.
 *
 * Of `hands` processes, number `hand` gets places hand, hand + hands and so on of each pass. Each
 * record carries a ticket in its origin. If the stages after the shuffle keep its order, the last
 * ticket that the consumer has had tells exactly which places are left. Joining the deals of all
 * processes pools those, as pieces, and a new deal gives each of its hands an even part of them. */
#ifndef STK_DATA_PLAN_DEAL_H
#define STK_DATA_PLAN_DEAL_H

#include "data/plan/dataset.h"
#include "data/plan/position.h"

typedef struct {
  int64_t pass;
  int64_t first, step, count; /* places in its order */
} stk_piece;

/* Saved state holds this. Free `pieces` with stk_free. */
typedef struct {
  uint64_t source;  /* stands for the shuffle and its repeat; 0 if it cannot be dealt again */
  uint64_t lineage; /* stands for the deals that were joined to make this one */
  int64_t records, hand, hands; /* a joined deal has no hands */
  int64_t ticket;               /* the consumer's last, or 0 */
  int64_t first_pass, end_pass; /* these passes consist of the pieces, and earlier ones are over */
  int64_t piece_count;
  stk_piece *pieces; /* by pass */
} stk_deal;

/* For a global_shuffle stage by itself. It has no source. */
stk_deal stk_deal_of_shuffle(const stk_dataset *shuffle);

/* For a whole plan. Zeroes unless that is a global shuffle, and stages that keep its order. */
stk_deal stk_deal_of_plan(const stk_dataset *dataset);

/* The records that the hand has in a pass. */
int64_t stk_deal_count(const stk_deal *deal, int64_t pass);

/* The places of some of those, from number `item` on, which must be one of them. */
stk_piece stk_deal_piece(const stk_deal *deal, int64_t pass, int64_t item);

static inline int64_t stk_deal_ticket(const stk_deal *deal, int64_t pass, int64_t item) {
  return (int64_t)(((uint64_t)pass * (uint64_t)deal->records + (uint64_t)item + 1) & INT64_MAX);
}

/* For one that was decoded. */
bool stk_deal_is_sound(const stk_deal *deal);

/* Pools what is left of one deal for each hand, in the order of their hands. */
stk_status stk_deal_join(const stk_deal *const *deals, int64_t count, stk_deal *out);

/* Turns a joined deal into that of one hand. */
void stk_deal_again(stk_deal *deal, int64_t hand, int64_t hands);

/* Where a plan that has a deal starts this pass. The caller releases the mark, also on failure. */
stk_status stk_deal_start(const stk_dataset *dataset, int64_t pass, stk_position *out);

#endif
