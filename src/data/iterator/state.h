/* An iterator's saved state, and its bytes:
 *
 *   "STKI", the version (one byte), the numbers below as varints, CRC-32C of all that (four bytes)
 *   version 3: those of version 2, deal; for a pipeline that has one
 *   version 2: outline, fingerprint, its origin, began_in_0_1, a count of groups of files, a count
 *              of orders, position
 *   version 1: outline, fingerprint, its origin, epoch, a count of entropies, position
 *   order:     entropy, turn, next, is_of_0_1
 *   deal:      the fields of stk_deal in their order, then those of each piece
 *   position:  item, then 0, or 1 and a mark
 *   mark:      item, count of values, count of inputs, the values, a position for each input */
#ifndef STK_DATA_ITERATOR_STATE_H
#define STK_DATA_ITERATOR_STATE_H

#include "data/plan/deal.h"
#include "data/plan/position.h"
#include "data/plan/stamps.h"
#include "io/memory/chunk.h"
#include "stoker/dtype.h"

typedef struct {
  int version;                           /* that it was decoded from */
  uint64_t outline, fingerprint, origin; /* see data/plan/fingerprint.h */
  uint64_t epoch_of_0_1;
  bool began_in_0_1;
  stk_files_digest files;
  int64_t order_count;
  stk_order *orders; /* of the plan's datasets that draw, parents first */
  stk_position position;
  stk_deal deal;
} stk_state;

/* The bytes are the first *size of *out, which the caller releases. */
stk_status stk_state_encode(const stk_state *state, stk_chunk **out, int64_t *size);

/* Free the result, also after a failure. */
stk_status stk_state_decode(stk_bytes bytes, stk_state *out);
void stk_state_free(stk_state *state);

#endif
