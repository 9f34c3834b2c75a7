/* An iterator's saved state, and its bytes. Version 1 is:
 *
 *   "STKI", the version (one byte), the numbers below as varints, CRC-32C of all that (four bytes)
 *   state:    outline, fingerprint, its origin, epoch, count, that many entropies, position
 *   position: item, then 0, or 1 and a mark
 *   mark:     item, count of values, count of inputs, the values, a position for each input */
#ifndef STK_DATA_STATE_H
#define STK_DATA_STATE_H

#include "data/position.h"
#include "io/chunk.h"
#include "stoker/dtype.h"

typedef struct {
  uint64_t outline, fingerprint, origin; /* see data/fingerprint.h */
  uint64_t epoch;
  int64_t entropy_count;
  uint64_t *entropies; /* of the plan's datasets that have one, parents first */
  stk_position position;
} stk_state;

/* The bytes are the first *size of *out, which the caller releases. */
stk_status stk_state_encode(const stk_state *state, stk_chunk **out, int64_t *size);

/* Free the result, also after a failure. */
stk_status stk_state_decode(stk_bytes bytes, stk_state *out);
void stk_state_free(stk_state *state);

#endif
