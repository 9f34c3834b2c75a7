/* One component of many consecutive elements: a tensor for each, back to back in one chunk. The
 * tensors share a type and a rank. Mostly they share their dimensions too, and the column is then
 * uniform: it is laid out as their batch would be. */
#ifndef STK_DATA_COLUMNS_COLUMN_H
#define STK_DATA_COLUMNS_COLUMN_H

#include "base/shape.h"
#include "base/status.h"
#include "io/memory/chunk.h"

enum { STK_ELEMENT_RANK = 12 };

/* A zeroed column holds nothing. The bytes of strings belong to the block, not to the column. */
typedef struct {
  stk_dtype dtype;
  int rank;
  int64_t count;
  char *data;
  int64_t stride;   /* if uniform: bytes an element */
  int64_t *extents; /* NULL if uniform; else for each element its start, end and dimensions */
  stk_chunk *chunk, *extent_chunk;
  int64_t expected;               /* while it is built: how many elements to make room for */
  int64_t dims[STK_ELEMENT_RANK]; /* if uniform */
} stk_column;

static inline const int64_t *stk_column_extent(const stk_column *column, int64_t element) {
  return column->extents + element * (2 + column->rank);
}

static inline void *stk_column_at(const stk_column *column, int64_t element) {
  return column->data +
         (column->extents ? stk_column_extent(column, element)[0] : element * column->stride);
}

static inline stk_shape stk_column_shape(const stk_column *column, int64_t element) {
  return (stk_shape){column->dtype, column->rank,
                     column->extents ? stk_column_extent(column, element) + 2 : column->dims};
}

/* The bytes that elements [first, first + count) take together. */
static inline int64_t stk_column_bytes(const stk_column *column, int64_t first, int64_t count) {
  if (!column->extents || !count) return count * column->stride;
  return stk_column_extent(column, first + count - 1)[1] - stk_column_extent(column, first)[0];
}

/* Inside a map function, a column may hold one tensor that stands for every element. Its elements
 * are then not back to back, and stk_column_bytes does not apply. */
static inline bool stk_column_is_repeated(const stk_column *column) {
  return !column->extents && !column->stride;
}

/* Makes the first element of a uniform column stand for `count`. */
static inline void stk_column_repeat(stk_column *column, int64_t count) {
  column->count = count;
  column->stride = 0;
}

/* From an element to the next of the same shape, in bytes. */
static inline int64_t stk_column_step(const stk_column *column, int64_t element) {
  return stk_column_bytes(column, element, 1);
}

/* How many elements from `first` on have its shape. Code that takes a column run by run treats a
 * uniform one in a single step. */
int64_t stk_column_run(const stk_column *column, int64_t first);

/* Leaves it zeroed. */
void stk_column_free(stk_column *column);

/* Building. Not for views. */

/* Adds `count` elements of one shape, and returns where their values go. Earlier ones may move. */
stk_status stk_column_extend(stk_column *column, stk_shape shape, int64_t count, void **out);
stk_status stk_column_append(stk_column *column, const stk_column *from, int64_t first,
                             int64_t count);

/* Views, which share memory and keep it alive. */

stk_column stk_column_slice(const stk_column *column, int64_t first, int64_t count);

/* The values from `first` on, seen as `count` elements of another shape. They must be there. */
stk_status stk_column_view(const stk_column *column, int64_t first, stk_shape shape, int64_t count,
                           stk_column *out);

#endif
