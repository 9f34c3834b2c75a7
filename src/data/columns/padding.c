#include "data/columns/padding.h"

#include "base/util.h"

static stk_status find_dims(const stk_column *column, const stk_column *setting, int64_t *dims,
                            int64_t *culprit) {
  int64_t rank = 0;
  const int64_t *fixed = stk_setting_values(setting, STK_I64, &rank);
  if (setting && rank != column->rank)
    return stk_fail(STK_INVALID_ARGUMENT, "the padded shape has %d axes, and the element is %s",
                    (int)rank, stk_shape_format(stk_column_shape(column, 0)).text);
  for (int axis = 0; axis < rank; axis++) dims[axis] = stk_max(fixed[axis], 0);
  for (int64_t i = 0; i < column->count; i++) {
    stk_shape shape = stk_column_shape(column, i);
    for (int axis = 0; axis < shape.rank; axis++) {
      if (shape.dims[axis] <= dims[axis]) continue;
      *culprit = i;
      if (axis < rank && fixed[axis] >= 0)
        return stk_fail(STK_DATA_LOSS,
                        "an element of %s is longer than the padded size %lld of axis %d",
                        stk_shape_format(shape).text, (long long)fixed[axis], axis);
      dims[axis] = shape.dims[axis];
    }
  }
  return STK_OK;
}

static void fill(char *to, int64_t bytes, const void *value, int64_t size) {
  if (bytes) memcpy(to, value, (size_t)size);
  for (int64_t done = size; done < bytes; done *= 2)
    memcpy(to + done, to, (size_t)stk_min(done, bytes - done));
}

/* Copies a tensor into the first corner of a larger one. Returns the end of what it read. */
static const char *copy_corner(char *to, const int64_t *to_dims, const char *from,
                               const int64_t *dims, int rank, int64_t size) {
  if (rank <= 1) {
    int64_t bytes = rank ? dims[0] * size : size;
    memcpy(to, from, (size_t)bytes);
    return from + bytes;
  }
  int64_t stride = stk_product(to_dims + 1, rank - 1) * size;
  for (int64_t i = 0; i < dims[0]; i++)
    from = copy_corner(to + i * stride, to_dims + 1, from, dims + 1, rank - 1, size);
  return from;
}

static stk_status pad_column(const stk_column *column, const stk_settings *settings, int index,
                             stk_column *out, int64_t *culprit) {
  int64_t dims[STK_ELEMENT_RANK] = {0};
  int64_t count = 0;
  const void *value =
      stk_setting_values(stk_settings_find_nth(settings, "padding", index), column->dtype, &count);
  if (count != 1)
    return stk_fail(STK_INVALID_ARGUMENT, "the padding must be one %s",
                    stk_dtype_name(column->dtype));
  STK_TRY(find_dims(column, stk_settings_find_nth(settings, "shape", index), dims, culprit));
  stk_shape padded = {column->dtype, column->rank, dims};
  if (!column->extents && stk_shape_equal(padded, stk_column_shape(column, 0))) {
    *out = stk_column_slice(column, 0, column->count);
    return STK_OK;
  }
  void *values = NULL;
  STK_TRY(stk_column_extend(out, padded, column->count, &values));
  int64_t size = (int64_t)stk_dtype_size(column->dtype);
  fill(values, column->count * out->stride, value, size);
  for (int64_t i = 0; i < column->count; i++)
    if (stk_column_bytes(column, i, 1))
      copy_corner(stk_column_at(out, i), dims, stk_column_at(column, i),
                  stk_column_shape(column, i).dims, column->rank, size);
  return STK_OK;
}

static stk_status pad_columns(stk_block *rows, stk_settings *settings, stk_block *out,
                              int64_t *culprit) {
  for (int i = 0; i < rows->width; i++)
    STK_TRY(stk_annotate(pad_column(&rows->columns[i], settings, i, &out->columns[i], culprit),
                         "component %d", i));
  out->columns[out->width] = stk_column_slice(&rows->columns[rows->width], 0, rows->count);
  STK_TRY(stk_block_pin_strings(out, settings));
  return stk_block_pin_strings(out, rows);
}

stk_status stk_block_pad(stk_block *rows, stk_settings *settings, stk_block **out,
                         int64_t *culprit) {
  STK_TRY(stk_block_create(rows->width, 0, out));
  return stk_block_seal(out, rows->count, pad_columns(rows, settings, *out, culprit));
}
