/* A shuffle's buffer. It holds places in its input's blocks, not copies. A few stragglers would
 * keep each block alive for many turns of the buffer, so it moves those to blocks of its own. */
#ifndef STK_DATA_STAGES_FLOW_RESERVOIR_H
#define STK_DATA_STAGES_FLOW_RESERVOIR_H

#include "data/columns/gather.h"

/* Held blocks, oldest first, which is also emptiest first. */
typedef struct {
  struct stk_held_block *first, *last;
  int64_t live_bytes, pinned_bytes;
} stk_held_list;

/* A block of which some elements are in the buffer. */
typedef struct stk_held_block {
  stk_block *block;
  int64_t live;
  int64_t weight;  /* the bytes of a mean element */
  uint64_t pinned; /* the round in which the gather was given the block */
  stk_held_list *list;
  struct stk_held_block *previous, *next;
  int64_t slot_of[]; /* for each element; -1 once it has left */
} stk_held_block;

typedef struct {
  stk_held_block *held; /* NULL for a blank */
  int32_t element;
  uint8_t tag; /* the caller's */
} stk_slot;

/* Zero it first. It must not move. */
typedef struct {
  stk_slot *slots;
  int64_t size, filled, capacity;
  stk_slot incoming; /* its block's elements from here on have yet to enter; they count as live */
  stk_held_list borrowed, compact;
  uint64_t round; /* the caller adds one before each use of the gather */
  stk_gather gather;
} stk_reservoir;

/* For at most `size` elements. It starts with some blanks, whose tag is 0. */
stk_status stk_reservoir_start(stk_reservoir *reservoir, int64_t size, int64_t blanks);
void stk_reservoir_free(stk_reservoir *reservoir);

/* Takes over a block of at most STK_BLOCK_ELEMENTS, also on failure. None may be incoming. */
stk_status stk_reservoir_admit(stk_reservoir *reservoir, stk_block *block, uint8_t tag);

/* Brings the memory that it keeps alive back to a third more than its elements', and some slack. */
stk_status stk_reservoir_compact(stk_reservoir *reservoir);

/* The slow half of stk_reservoir_remove. */
void stk_held_block_free(stk_held_block *held);

static inline void stk_reservoir_top_up(stk_reservoir *reservoir) {
  stk_slot *next = &reservoir->incoming;
  while (next->held && reservoir->filled < reservoir->size) {
    next->held->slot_of[next->element] = reservoir->filled;
    reservoir->slots[reservoir->filled++] = *next;
    if (++next->element == next->held->block->count) next->held = NULL;
  }
}

/* Adds a slot's element to the gather. */
static inline stk_status stk_reservoir_pick(stk_reservoir *reservoir, const stk_slot *slot) {
  if (slot->held->pinned != reservoir->round) {
    STK_TRY(stk_pins_add(&reservoir->gather.sources, slot->held->block));
    slot->held->pinned = reservoir->round;
  }
  stk_gather_pick(&reservoir->gather, slot->held->block, slot->element);
  return STK_OK;
}

/* The last slot takes its place. */
static inline void stk_reservoir_remove(stk_reservoir *reservoir, int64_t index) {
  stk_slot gone = reservoir->slots[index];
  stk_slot moved = reservoir->slots[index] = reservoir->slots[--reservoir->filled];
  if (moved.held) moved.held->slot_of[moved.element] = index;
  if (!gone.held) return;
  gone.held->slot_of[gone.element] = -1;
  gone.held->list->live_bytes -= gone.held->weight;
  if (!--gone.held->live) stk_held_block_free(gone.held);
}

#endif
