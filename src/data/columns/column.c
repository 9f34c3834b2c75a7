#include "data/columns/column.h"

#include "base/util.h"

/* A guess at the room needed is not trusted beyond this. */
enum { LARGEST_GUESS = 1 << 30 };

int64_t stk_column_run(const stk_column *column, int64_t first) {
  if (!column->extents) return column->count - first;
  stk_shape shape = stk_column_shape(column, first);
  int64_t end = first + 1;
  while (end < column->count && stk_shape_same_dims(shape, stk_column_shape(column, end))) end++;
  return end - first;
}

void stk_column_free(stk_column *column) {
  stk_release(column->chunk);
  stk_release(column->extent_chunk);
  *column = (stk_column){0};
}

static stk_status check_shape(stk_shape shape) {
  if (shape.rank > STK_ELEMENT_RANK)
    return stk_fail(STK_INVALID_ARGUMENT, "a dataset's tensors have at most %d axes, not %d",
                    STK_ELEMENT_RANK, shape.rank);
  if (!stk_shape_is_valid(shape))
    return stk_fail(STK_INVALID_ARGUMENT, "%s is not a valid shape", stk_shape_format(shape).text);
  return STK_OK;
}

static void set_shape(stk_column *column, stk_shape shape) {
  column->dtype = shape.dtype;
  column->rank = shape.rank;
  column->stride = stk_shape_bytes(shape);
  for (int i = 0; i < shape.rank; i++) column->dims[i] = shape.dims[i];
}

/* Room for `count` more items of `size` bytes after `used`; if that takes a new chunk, for all the
 * `expected` further items. */
static stk_status grow(stk_chunk **chunk, int64_t used, int64_t size, int64_t count,
                       int64_t expected) {
  int64_t needed = 0;
  if (__builtin_mul_overflow(size, count, &needed) || needed > INT64_MAX / 4)
    return stk_out_of_memory();
  needed += used;
  if (*chunk && needed <= (*chunk)->capacity) return STK_OK;
  int64_t guess = used + size * stk_min(expected, LARGEST_GUESS / stk_max(size, 1));
  stk_chunk *larger = stk_chunk_new(stk_max(stk_max(needed, guess), used + used / 2));
  if (!larger) return stk_out_of_memory();
  if (*chunk) memcpy(larger->data, (*chunk)->data, (size_t)used);
  stk_release(*chunk);
  *chunk = larger;
  return STK_OK;
}

static void put_extents(stk_column *column, int64_t first, int64_t count, int64_t start,
                        stk_shape shape) {
  int64_t bytes = stk_shape_bytes(shape);
  int64_t *extent = column->extents + first * (2 + column->rank);
  for (int64_t i = 0; i < count; i++) {
    *extent++ = start + i * bytes;
    *extent++ = start + (i + 1) * bytes;
    for (int axis = 0; axis < shape.rank; axis++) *extent++ = shape.dims[axis];
  }
}

static stk_status add_extents(stk_column *column, stk_shape shape, int64_t count, int64_t start) {
  int64_t size = (2 + column->rank) * (int64_t)sizeof(int64_t);
  int64_t listed = column->extents ? column->count : 0;
  stk_shape common = {column->dtype, column->rank, column->dims};
  STK_TRY(grow(&column->extent_chunk, listed * size, size, column->count + count - listed,
               column->expected - listed));
  column->extents = (int64_t *)column->extent_chunk->data;
  put_extents(column, listed, column->count - listed, 0, common);
  put_extents(column, column->count, count, start, shape);
  return STK_OK;
}

stk_status stk_column_extend(stk_column *column, stk_shape shape, int64_t count, void **out) {
  bool uniform =
      column->count && !column->extents && stk_shape_equal(shape, stk_column_shape(column, 0));
  if (!uniform) STK_TRY(check_shape(shape));
  if (!column->count) {
    set_shape(column, shape);
    uniform = true;
  } else if (shape.dtype != column->dtype || shape.rank != column->rank) {
    return stk_fail(STK_INVALID_ARGUMENT, "an element of %s follows one of %s",
                    stk_shape_format(shape).text,
                    stk_shape_format(stk_column_shape(column, 0)).text);
  }
  int64_t used = stk_column_bytes(column, 0, column->count);
  STK_TRY(
      grow(&column->chunk, used, stk_shape_bytes(shape), count, column->expected - column->count));
  column->data = column->chunk->data;
  if (!uniform) STK_TRY(add_extents(column, shape, count, used));
  column->count += count;
  *out = column->data + used;
  return STK_OK;
}

stk_status stk_column_append(stk_column *column, const stk_column *from, int64_t first,
                             int64_t count) {
  for (int64_t end = first + count, run = 0; first < end; first += run) {
    run = from->extents ? 1 : count;
    void *values = NULL;
    STK_TRY(stk_column_extend(column, stk_column_shape(from, first), run, &values));
    size_t size = (size_t)stk_shape_bytes(stk_column_shape(from, first));
    if (!stk_column_is_repeated(from))
      memcpy(values, stk_column_at(from, first), size * (size_t)run);
    else
      for (int64_t i = 0; size && i < run; i++)
        memcpy((char *)values + (size_t)i * size, from->data, size);
  }
  return STK_OK;
}

stk_column stk_column_slice(const stk_column *column, int64_t first, int64_t count) {
  stk_column slice = *column;
  slice.count = count;
  if (slice.extents)
    slice.extents += first * (2 + slice.rank);
  else
    slice.data += first * slice.stride;
  stk_retain(slice.chunk);
  stk_retain(slice.extent_chunk);
  return slice;
}

stk_status stk_column_view(const stk_column *column, int64_t first, stk_shape shape, int64_t count,
                           stk_column *out) {
  STK_TRY(check_shape(shape));
  *out = (stk_column){
      .count = count, .data = stk_column_at(column, first), .chunk = stk_retain(column->chunk)};
  set_shape(out, shape);
  return STK_OK;
}
