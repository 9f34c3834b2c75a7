/* Drops the elements that it has seen before, each of which is one integer or string. Saved state
 * holds no data, so this resumes from its start. */
#include "base/util.h"
#include "data/columns/random.h"
#include "data/iterator/stage.h"
#include "io/crc32c.h"

typedef struct {
  uint64_t hash;
  size_t size;
  unsigned char data[];
} entry;

typedef struct {
  stk_stage stage;
  entry **table; /* with open addressing, and at most half full */
  size_t count, capacity;
  stk_gather gather;
} unique_stage;

static entry **slot_of(entry **table, size_t capacity, uint64_t hash, stk_bytes key) {
  for (size_t i = hash;; i++) {
    entry **slot = &table[i & (capacity - 1)];
    if (!*slot || ((*slot)->hash == hash && (*slot)->size == key.size &&
                   (!key.size || memcmp((*slot)->data, key.data, key.size) == 0)))
      return slot;
  }
}

static stk_status grow(unique_stage *self) {
  size_t capacity = self->capacity ? 2 * self->capacity : 64;
  entry **table = (entry **)stk_calloc(capacity, sizeof(entry *));
  if (!table) return stk_out_of_memory();
  for (size_t i = 0; i < self->capacity; i++) {
    entry *old = self->table[i];
    if (old) *slot_of(table, capacity, old->hash, (stk_bytes){old->data, old->size}) = old;
  }
  stk_free((void *)self->table);
  self->table = table;
  self->capacity = capacity;
  return STK_OK;
}

static stk_status pick_if_new(unique_stage *self, const stk_block *from, int64_t at) {
  const stk_column *column = from->columns;
  if (from->width != 1 || column->rank)
    return stk_fail(STK_INVALID_ARGUMENT, "unique: an element must be one scalar");
  const void *value = stk_column_at(column, at);
  stk_bytes key = column->dtype == STK_STRING ? *(const stk_bytes *)value
                                              : (stk_bytes){value, stk_dtype_size(column->dtype)};
  if (2 * self->count >= self->capacity) STK_TRY(grow(self));
  uint64_t hash = key.size ? stk_random_bits(stk_crc32c(key.data, key.size), key.size) : 0;
  entry **slot = slot_of(self->table, self->capacity, hash, key);
  if (*slot) return STK_OK;
  *slot = stk_malloc(sizeof **slot + key.size);
  if (!*slot) return stk_out_of_memory();
  **slot = (entry){hash, key.size};
  if (key.size) memcpy((*slot)->data, key.data, key.size);
  self->count++;
  stk_gather_pick(&self->gather, from, at);
  return STK_OK;
}

static stk_status produce(stk_stage *stage, stk_block **out) {
  unique_stage *self = (unique_stage *)stage;
  stk_stage *input = stage->input;
  while (!*out) {
    stk_stage_state state = stk_stage_poll(input);
    if (state != STK_READY)
      return state == STK_WAITING ? STK_OK : stk_stage_forward(stage, input, out);
    int64_t count = stk_min(stk_stage_available(input), STK_BLOCK_ELEMENTS);
    stk_status status = stk_pins_add(&self->gather.sources, input->block);
    for (int64_t i = 0; !status && i < count; i++)
      status = pick_if_new(self, input->block, input->at + i);
    stk_stage_advance(input, count);
    if (status) stk_gather_clear(&self->gather);
    STK_TRY(status);
    STK_TRY(stk_gather_finish(&self->gather, true, out));
  }
  return STK_OK;
}

static void close_stage(stk_stage *stage) {
  unique_stage *self = (unique_stage *)stage;
  for (size_t i = 0; i < self->capacity; i++) stk_free(self->table[i]);
  stk_free((void *)self->table);
}

const stk_stage_kind stk_unique_stage = {.name = "unique",
                                         .size = sizeof(unique_stage),
                                         .inputs = 1,
                                         .produce = produce,
                                         .close = close_stage};
