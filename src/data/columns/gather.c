#include "data/columns/gather.h"

static const stk_block *source(const stk_gather *gather, int64_t index) {
  return (const stk_block *)gather->sources.items[index];
}

static bool is_uniform(const stk_gather *gather, int index) {
  stk_shape shape = stk_column_shape(&gather->picks[0].block->columns[index], 0);
  for (int64_t i = 0; i < gather->sources.count; i++) {
    const stk_column *column = &source(gather, i)->columns[index];
    if (column->extents || !stk_shape_equal(shape, stk_column_shape(column, 0))) return false;
  }
  return true;
}

/* Inlined for each common size, so that the copy is a move or two. */
static inline __attribute__((always_inline)) void copy_picks(const stk_gather *gather, int index,
                                                             char *to, size_t size) {
  for (int64_t i = 0, count = gather->count; i < count; i++, to += size) {
    const char *from = gather->picks[i].block->columns[index].data;
    memcpy(to, from + (size_t)gather->picks[i].element * size, size);
  }
}

static stk_status gather_column(const stk_gather *gather, int index, stk_column *column) {
  if (!is_uniform(gather, index)) {
    for (int64_t i = 0; i < gather->count; i++)
      STK_TRY(stk_column_append(column, &gather->picks[i].block->columns[index],
                                gather->picks[i].element, 1));
    return STK_OK;
  }
  void *to = NULL;
  stk_shape shape = stk_column_shape(&gather->picks[0].block->columns[index], 0);
  STK_TRY(stk_column_extend(column, shape, gather->count, &to));
  switch (column->stride) {
    case 0: break;
    case 4: copy_picks(gather, index, to, 4); break;
    case 8: copy_picks(gather, index, to, 8); break;
    case sizeof(stk_bytes): copy_picks(gather, index, to, sizeof(stk_bytes)); break;
    case sizeof(stk_origin): copy_picks(gather, index, to, sizeof(stk_origin)); break;
    default: copy_picks(gather, index, to, (size_t)column->stride);
  }
  return STK_OK;
}

static stk_status build(stk_gather *gather, bool own_strings, stk_block *block) {
  for (int64_t i = 0; i < gather->sources.count; i++)
    if (source(gather, i)->width != block->width)
      return stk_fail(STK_INVALID_ARGUMENT, "elements of %d and of %d tensors cannot be mixed",
                      block->width, source(gather, i)->width);
  bool has_strings = false;
  for (int i = 0; i <= block->width; i++) {
    STK_TRY(gather_column(gather, i, &block->columns[i]));
    has_strings |= block->columns[i].dtype == STK_STRING;
  }
  if (!has_strings) return STK_OK;
  block->pins = gather->sources;
  gather->sources = (stk_pins){0};
  return own_strings ? stk_block_own_strings(block) : STK_OK;
}

stk_status stk_gather_finish(stk_gather *gather, bool own_strings, stk_block **out) {
  *out = NULL;
  stk_status status = STK_OK;
  if (gather->count) status = stk_block_create(gather->picks[0].block->width, 0, out);
  if (*out) status = stk_block_seal(out, gather->count, build(gather, own_strings, *out));
  stk_gather_clear(gather);
  return status;
}

void stk_gather_clear(stk_gather *gather) {
  stk_pins_free(&gather->sources);
  gather->count = 0;
}
