#include "data/columns/block.h"

#include "base/util.h"

stk_status stk_pins_add(stk_pins *pins, void *object) {
  if (pins->count && pins->items[pins->count - 1] == object) return STK_OK;
  if (pins->count == pins->capacity) {
    int64_t capacity = stk_max(2 * pins->capacity, 16);
    void *items = stk_realloc((void *)pins->items, (size_t)capacity * sizeof(stk_ref *));
    if (!items) return stk_out_of_memory();
    pins->items = (stk_ref **)items;
    pins->capacity = capacity;
  }
  pins->items[pins->count++] = stk_retain(object);
  return STK_OK;
}

void stk_pins_free(stk_pins *pins) {
  for (int64_t i = 0; i < pins->count; i++) stk_release(pins->items[i]);
  stk_free((void *)pins->items);
  *pins = (stk_pins){0};
}

static void destroy_block(stk_ref *ref) {
  stk_block *block = (stk_block *)ref;
  for (int i = 0; i <= block->width; i++) stk_column_free(&block->columns[i]);
  stk_pins_free(&block->pins);
  stk_free(block);
}

stk_status stk_block_create(int width, int64_t expected, stk_block **out) {
  stk_block *block = *out = stk_calloc(1, sizeof *block + (size_t)(width + 1) * sizeof(stk_column));
  if (!block) return stk_out_of_memory();
  stk_ref_init(&block->ref, destroy_block);
  block->width = width;
  for (int i = 0; i <= width; i++) block->columns[i].expected = expected;
  return STK_OK;
}

/* Sets *count to the number of strings in the column, which may be none. */
static stk_bytes *strings_of(const stk_column *column, int64_t *count) {
  bool any = column->dtype == STK_STRING && column->count;
  *count = any ? stk_column_bytes(column, 0, column->count) / (int64_t)sizeof(stk_bytes) : 0;
  return any ? stk_column_at(column, 0) : NULL;
}

static int64_t string_bytes(const stk_column *column) {
  int64_t count = 0;
  const stk_bytes *strings = strings_of(column, &count);
  int64_t bytes = 0;
  for (int64_t i = 0; i < count; i++) bytes += (int64_t)strings[i].size;
  return bytes;
}

static void weigh(stk_block *block) {
  const int64_t saturated = INT64_C(1) << 40;
  int64_t footprint = (int64_t)(sizeof *block + (size_t)(block->width + 1) * sizeof(stk_column));
  for (int i = 0; i <= block->width; i++) {
    const stk_column *column = &block->columns[i];
    int64_t bytes = stk_column_bytes(column, 0, column->count);
    if (i < block->width)
      block->bytes += column->dtype == STK_STRING ? string_bytes(column) : bytes;
    /* Constants and caches stay alive whether or not this block does. */
    footprint += column->chunk && !column->chunk->served_again ? column->chunk->capacity : bytes;
  }
  for (int64_t i = 0; i < block->pins.count; i++)
    footprint = stk_min(footprint + block->pins.items[i]->footprint, saturated);
  block->ref.footprint = footprint;
}

stk_status stk_block_seal(stk_block **block, int64_t count, stk_status building) {
  stk_status status = building;
  if (!status && !(*block)->columns[(*block)->width].count) {
    void *none = NULL;
    status = stk_column_extend(&(*block)->columns[(*block)->width],
                               stk_origins_shape(&(int64_t){0}), count, &none);
  }
  if (status) {
    stk_release(*block);
    *block = NULL;
    return status;
  }
  (*block)->count = count;
  weigh(*block);
  return STK_OK;
}

stk_status stk_block_pin_strings(stk_block *block, void *owner) {
  for (int i = 0; i < block->width; i++)
    if (block->columns[i].dtype == STK_STRING) return stk_pins_add(&block->pins, owner);
  return STK_OK;
}

stk_status stk_block_append(stk_block *block, stk_block *from, int64_t first, int64_t count) {
  if (block->width != from->width)
    return stk_fail(STK_INVALID_ARGUMENT, "an element of %d tensors follows one of %d", from->width,
                    block->width);
  for (int i = 0; i <= block->width; i++)
    STK_TRY(stk_column_append(&block->columns[i], &from->columns[i], first, count));
  block->count += count;
  return stk_block_pin_strings(block, from);
}

stk_status stk_block_own_strings(stk_block *block) {
  int64_t bytes = 0;
  for (int i = 0; i < block->width; i++) bytes += string_bytes(&block->columns[i]);
  stk_chunk *chunk = stk_chunk_new(bytes);
  if (!chunk) return stk_out_of_memory();
  unsigned char *at = (unsigned char *)chunk->data;
  for (int i = 0; i < block->width; i++) {
    int64_t count = 0;
    stk_bytes *strings = strings_of(&block->columns[i], &count);
    for (int64_t j = 0; j < count; j++) {
      if (strings[j].size) memcpy(at, strings[j].data, strings[j].size);
      strings[j].data = at;
      at += strings[j].size;
    }
  }
  stk_pins_free(&block->pins);
  stk_status status = stk_pins_add(&block->pins, chunk);
  stk_release(chunk);
  return status;
}

stk_status stk_block_slice(stk_block *block, int64_t first, int64_t count, stk_block **out) {
  if (count == block->count) {
    *out = stk_retain(block);
    return STK_OK;
  }
  STK_TRY(stk_block_create(block->width, 0, out));
  for (int i = 0; i <= block->width; i++)
    (*out)->columns[i] = stk_column_slice(&block->columns[i], first, count);
  return stk_block_seal(out, count, stk_block_pin_strings(*out, block));
}

stk_status stk_block_project(stk_block *block, const int64_t *columns, int64_t width,
                             stk_block **out) {
  *out = NULL;
  for (int64_t i = 0; i < width; i++)
    if ((uint64_t)(columns ? columns[i] : i) >= (uint64_t)block->width)
      return stk_fail(STK_INVALID_ARGUMENT, "an element has only %d tensors", block->width);
  STK_TRY(stk_block_create((int)width, 0, out));
  for (int64_t i = 0; i < width; i++)
    (*out)->columns[i] =
        stk_column_slice(&block->columns[columns ? columns[i] : i], 0, block->count);
  (*out)->columns[width] = stk_column_slice(&block->columns[block->width], 0, block->count);
  return stk_block_seal(out, block->count, stk_block_pin_strings(*out, block));
}

int64_t stk_block_quota(const stk_block *like) {
  return stk_clamp(STK_BLOCK_BYTES * like->count / stk_max(like->bytes, 1), 1, STK_BLOCK_ELEMENTS);
}

const stk_origin *stk_block_origin(const stk_block *block, int64_t element, int64_t row,
                                   int64_t rows) {
  const stk_column *column = &block->columns[block->width];
  const stk_origin *origins = stk_column_at(column, element);
  int64_t count = stk_column_bytes(column, element, 1) / (int64_t)sizeof *origins;
  if (count == 1) return origins;
  return count == rows && row < rows ? origins + row : NULL;
}

const stk_origin *stk_block_last_origin(const stk_block *block, int64_t element) {
  const stk_column *column = &block->columns[block->width];
  int64_t count = stk_column_bytes(column, element, 1) / (int64_t)sizeof(stk_origin);
  return count ? stk_block_origin(block, element, count - 1, count) : NULL;
}
