/* A parcel is a string that holds a whole tensor, so that tensors of unlike shapes can be stacked:
 * in a window, a bucket or a TensorArray. It has a byte each for the type and the rank, the
 * dimensions, and the values, with its size before each string. An empty one holds nothing. */
#include "data/ops/support.h"

static unsigned char *put(unsigned char *at, const void *data, size_t size) {
  if (size) memcpy(at, data, size);
  return at + size;
}

static stk_status wrap(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  bool is_text = shape.dtype == STK_STRING;
  size_t dims = (size_t)shape.rank * sizeof *shape.dims;
  size_t flat = is_text ? 0 : (size_t)stk_shape_bytes(shape);
  int64_t texts = is_text ? stk_shape_elements(shape) : 0;
  size_t total = (size_t)run.count * (2 + dims + flat);
  for (int64_t element = 0; element < run.count; element++)
    for (int64_t i = 0; i < texts; i++)
      total += sizeof(size_t) + ((const stk_bytes *)stk_run_at(run, 0, element))[i].size;
  void *parcels = NULL;
  unsigned char *at = NULL;
  STK_TRY(
      stk_column_extend(run.call->results, (stk_shape){STK_STRING, 0, NULL}, run.count, &parcels));
  STK_TRY(stk_string_memory(run.call, (int64_t)total, &at));
  for (int64_t element = 0; element < run.count; element++) {
    const unsigned char *start = at;
    const stk_bytes *values = stk_run_at(run, 0, element);
    *at++ = (unsigned char)shape.dtype;
    *at++ = (unsigned char)shape.rank;
    at = put(put(at, shape.dims, dims), values, flat);
    for (int64_t i = 0; i < texts; i++)
      at = put(put(at, &values[i].size, sizeof(size_t)), values[i].data, values[i].size);
    ((stk_bytes *)parcels)[element] = (stk_bytes){start, (size_t)(at - start)};
  }
  return STK_OK;
}

STK_DEFINE_RUN_OP(wrap, 1, 1, STK_NO_CONTROLS);

typedef struct {
  stk_dtype dtype;
  stk_sizes dims;
  const unsigned char *at, *end;
} parcel;

static bool open_parcel(stk_bytes bytes, stk_dtype dtype, parcel *out) {
  if (bytes.size < 2 || bytes.data[0] != dtype || bytes.data[1] > STK_ELEMENT_RANK) return false;
  size_t dims = bytes.data[1] * sizeof(int64_t);
  if (bytes.size < 2 + dims) return false;
  out->dtype = dtype;
  out->dims.count = bytes.data[1];
  memcpy(out->dims.items, bytes.data + 2, dims);
  out->at = bytes.data + 2 + dims;
  out->end = bytes.data + bytes.size;
  stk_shape shape = stk_sizes_shape(dtype, &out->dims);
  if (!stk_shape_is_valid(shape)) return false;
  if (dtype != STK_STRING) return stk_shape_bytes(shape) == out->end - out->at;
  const unsigned char *at = out->at;
  for (int64_t i = stk_shape_elements(shape); i > 0; i--) {
    size_t size = 0, left = (size_t)(out->end - at);
    if (left < sizeof size) return false;
    memcpy(&size, at, sizeof size);
    if (size > left - sizeof size) return false;
    at += sizeof size + size;
  }
  return true;
}

static void read_values(parcel *from, int64_t count, char *to) {
  if (from->dtype != STK_STRING) {
    size_t size = (size_t)count * stk_dtype_size(from->dtype);
    memcpy(to, from->at, size);
    from->at += size;
    return;
  }
  for (stk_bytes *text = (stk_bytes *)to; count > 0; count--, text++) {
    memcpy(&text->size, from->at, sizeof text->size);
    text->data = from->at + sizeof text->size;
    from->at = text->data + text->size;
  }
}

/* Into the start of each axis of a tensor that is at least as large. */
static void read_axis(parcel *from, int axis, const stk_sizes *room, char *to) {
  int inner = room->count - axis - 1;
  if (inner <= 0) {
    read_values(from, inner ? 1 : from->dims.items[axis], to);
    return;
  }
  int64_t step = stk_shape_bytes((stk_shape){from->dtype, inner, room->items + axis + 1});
  for (int64_t i = 0; i < from->dims.items[axis]; i++)
    read_axis(from, axis + 1, room, to + i * step);
}

/* Fills in the sizes of `row` that are -1, and if its count is too, that. */
static stk_status measure(stk_map_run run, stk_dtype dtype, stk_sizes *row, bool *has_gaps) {
  const stk_bytes *parcels = stk_run_at(run, 0, 0);
  bool pads = *has_gaps = stk_run_int(run, "pads", 0);
  int64_t largest[STK_MOST_SIZES] = {0};
  for (int64_t i = 0, rows = stk_shape_elements(stk_run_shape(run, 0)); i < rows; i++) {
    parcel one;
    *has_gaps |= !parcels[i].size;
    if (!parcels[i].size) continue;
    if (!open_parcel(parcels[i], dtype, &one))
      return STK_INVALID("row %" PRId64 " holds no tensor of %s", i, stk_dtype_name(dtype));
    if (row->count < 0) *row = one.dims;
    bool fits = one.dims.count == row->count;
    for (int axis = 0; fits && axis < row->count; axis++) {
      int64_t size = one.dims.items[axis], *wanted = &row->items[axis];
      if (!pads && *wanted < 0) *wanted = size;
      fits = *wanted < 0 || (pads ? size <= *wanted : size == *wanted);
      largest[axis] = stk_max(largest[axis], size);
    }
    if (!fits)
      return STK_INVALID("row %" PRId64 " is %s, which does not fit %s", i,
                         STK_TEXT(stk_sizes_shape(dtype, &one.dims)),
                         STK_TEXT(stk_sizes_shape(dtype, row)));
  }
  row->count = (int)stk_max(row->count, 0);
  for (int axis = 0; axis < row->count; axis++)
    if (row->items[axis] < 0) row->items[axis] = largest[axis];
  return STK_OK;
}

static stk_status unwrap(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  stk_shape outer = stk_run_shape(run, 0), padding = stk_run_shape(run, 1);
  stk_sizes row, dims = {0};
  STK_TRY(stk_run_sizes(run, 2, &row));
  if (padding.rank || row.count > STK_ELEMENT_RANK)
    return STK_INVALID("needs a scalar and a shape");
  if (stk_run_int(run, "any_rank", 0)) row.count = -1;
  bool has_gaps = false;
  STK_TRY(measure(run, padding.dtype, &row, &has_gaps));
  stk_sizes_add(&dims, outer.dims, outer.rank);
  stk_sizes_add(&dims, row.items, row.count);
  stk_shape shape = stk_sizes_shape(padding.dtype, &dims);
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, 1, &to));
  if (!stk_shape_elements(shape)) return STK_OK;
  if (has_gaps)
    stk_fill_copies(to, stk_run_at(run, 1, 0), stk_shape_bytes(padding), stk_shape_elements(shape));
  const stk_bytes *parcels = stk_run_at(run, 0, 0);
  int64_t rows = stk_shape_elements(outer), step = stk_shape_bytes(shape) / rows;
  for (int64_t i = 0; i < rows; i++) {
    parcel one;
    if (open_parcel(parcels[i], shape.dtype, &one)) read_axis(&one, 0, &row, (char *)to + i * step);
  }
  return STK_OK;
}

/* Stacks what parcels hold. Operands: the parcels, a scalar to fill gaps, and the shape of one,
 * with -1 for any size. Settings: any_rank, to ignore that shape; pads, to let smaller tensors
 * pass. */
STK_DEFINE_RUN_OP(unwrap, 3, 1, STK_EACH_ELEMENT);
