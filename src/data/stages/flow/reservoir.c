#include "data/stages/flow/reservoir.h"

#include "base/util.h"

/* Borrowed blocks that share memory each count all of it, so the truth is usually far less. */
enum { BORROWED_SLACK = 32 << 20, COMPACT_SLACK = 2 << 20 };

static stk_status reserve(stk_reservoir *reservoir, int64_t more) {
  int64_t needed = stk_min(reservoir->filled + more, reservoir->size);
  if (needed <= reservoir->capacity) return STK_OK;
  if (needed > INT64_C(1) << 48) return stk_out_of_memory();
  int64_t capacity = stk_min(2 * needed, reservoir->size);
  stk_slot *slots = stk_realloc(reservoir->slots, (size_t)capacity * sizeof *slots);
  if (!slots) return stk_out_of_memory();
  reservoir->slots = slots;
  reservoir->capacity = capacity;
  return STK_OK;
}

stk_status stk_reservoir_start(stk_reservoir *reservoir, int64_t size, int64_t blanks) {
  reservoir->size = size;
  STK_TRY(reserve(reservoir, blanks));
  while (reservoir->filled < blanks) reservoir->slots[reservoir->filled++] = (stk_slot){0};
  return STK_OK;
}

/* Takes ownership of the block even if it fails. Returns NULL on failure. */
static stk_held_block *hold(stk_held_list *list, stk_block *block, int64_t weight) {
  stk_held_block *held = stk_malloc(sizeof *held + (size_t)block->count * sizeof(int64_t));
  if (!held) {
    stk_release(block);
    return NULL;
  }
  *held = (stk_held_block){block, block->count, weight, 0, list, list->last, NULL};
  *(list->last ? &list->last->next : &list->first) = held;
  list->last = held;
  list->live_bytes += block->count * weight;
  list->pinned_bytes += block->ref.footprint;
  return held;
}

void stk_held_block_free(stk_held_block *held) {
  stk_held_list *list = held->list;
  *(held->previous ? &held->previous->next : &list->first) = held->next;
  *(held->next ? &held->next->previous : &list->last) = held->previous;
  list->live_bytes -= held->live * held->weight;
  list->pinned_bytes -= held->block->ref.footprint;
  stk_release(held->block);
  stk_free(held);
}

static void free_up_to(stk_held_block *held, const stk_held_block *end) {
  while (held && held != end) {
    stk_held_block *next = held->next;
    stk_held_block_free(held);
    held = next;
  }
}

void stk_reservoir_free(stk_reservoir *reservoir) {
  free_up_to(reservoir->borrowed.first, NULL);
  free_up_to(reservoir->compact.first, NULL);
  stk_free(reservoir->slots);
}

stk_status stk_reservoir_admit(stk_reservoir *reservoir, stk_block *block, uint8_t tag) {
  stk_status status = reserve(reservoir, block->count);
  if (status) {
    stk_release(block);
    return status;
  }
  int64_t overhead = sizeof(stk_origin) + (size_t)block->width * sizeof(stk_bytes);
  stk_held_block *held = hold(&reservoir->borrowed, block, block->bytes / block->count + overhead);
  reservoir->incoming = (stk_slot){held, 0, tag};
  return held ? STK_OK : stk_out_of_memory();
}

static int64_t waste(int64_t pinned_bytes, int64_t live_bytes) {
  return pinned_bytes - live_bytes - live_bytes / 3;
}

/* Picks all that is left of the list's oldest blocks, up to about a block's worth. Sets *end to the
 * first block that stays. */
static stk_status pick_stragglers(const stk_reservoir *reservoir, const stk_held_list *list,
                                  stk_gather *gather, stk_held_block **end) {
  int64_t bytes = 0;
  stk_held_block *held = list->first;
  for (; held && held != reservoir->incoming.held && bytes < STK_BLOCK_BYTES &&
         gather->count + held->live <= STK_BLOCK_ELEMENTS;
       held = held->next) {
    if (gather->count && waste(held->block->ref.footprint, held->live * held->weight) <= 0) break;
    STK_TRY(stk_pins_add(&gather->sources, held->block));
    for (int64_t i = 0; i < held->block->count; i++)
      if (held->slot_of[i] >= 0) stk_gather_pick(gather, held->block, i);
    bytes += held->live * held->weight;
    if (list == &reservoir->borrowed) { /* the next is fuller, and may yet empty by itself */
      held = held->next;
      break;
    }
  }
  *end = held;
  return STK_OK;
}

static stk_status compact_oldest(stk_reservoir *reservoir, stk_held_list *list,
                                 stk_gather *gather) {
  stk_held_block *end = NULL;
  stk_block *block = NULL;
  STK_TRY(pick_stragglers(reservoir, list, gather, &end));
  STK_TRY(stk_gather_finish(gather, true, &block));
  if (!block) return STK_OK;
  /* Its weight includes the room that even a new block wastes, which compacting cannot save. */
  stk_held_block *made =
      hold(&reservoir->compact, block, stk_ceil_div(block->ref.footprint, block->count));
  if (!made) return stk_out_of_memory();
  if (!end && list == &reservoir->compact) end = made;
  int32_t count = 0;
  for (const stk_held_block *held = list->first; held && held != end; held = held->next)
    for (int64_t i = 0; i < held->block->count; i++) {
      if (held->slot_of[i] < 0) continue;
      stk_slot *slot = &reservoir->slots[held->slot_of[i]];
      made->slot_of[count] = held->slot_of[i];
      *slot = (stk_slot){made, count++, slot->tag};
    }
  free_up_to(list->first, end);
  return STK_OK;
}

static stk_status compact_list(stk_reservoir *reservoir, stk_held_list *list, int64_t slack) {
  enum { MOST_STEPS = 4 }; /* several times what one more block can call for, and still brief */
  stk_status status = STK_OK;
  for (int i = 0; i < MOST_STEPS && !status && waste(list->pinned_bytes, list->live_bytes) > slack;
       i++) {
    stk_gather *gather = stk_malloc(sizeof *gather);
    if (!gather) return stk_out_of_memory();
    gather->count = 0;
    gather->sources = (stk_pins){0};
    status = compact_oldest(reservoir, list, gather);
    stk_gather_clear(gather);
    stk_free(gather);
  }
  return status;
}

stk_status stk_reservoir_compact(stk_reservoir *reservoir) {
  STK_TRY(compact_list(reservoir, &reservoir->borrowed, BORROWED_SLACK));
  return compact_list(reservoir, &reservoir->compact, COMPACT_SLACK);
}
