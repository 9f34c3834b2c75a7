/* Makes boxes (lists.c) of computed values. */
#include "data/ops/lists.h"
#include "data/ops/support.h"
#include "io/records/example.h"

static size_t delimited_size(size_t size) { return 1 + stk_varint_size(size) + size; }

static unsigned char *put_head(unsigned char *at, int field, size_t size) {
  *at = (unsigned char)STK_WIRE_TAG(field, STK_WIRE_DELIMITED);
  return stk_put_varint(at + 1, size);
}

stk_status stk_box_make(const stk_map_call *call, stk_dtype dtype, const void *values,
                        int64_t count, stk_bytes *out) {
  stk_list_kind kind = stk_list_kind_of(dtype);
  if (!kind) return STK_INVALID("a list holds float32, int64 or string");
  const stk_bytes *strings = values;
  const uint64_t *integers = values;
  size_t size = dtype == STK_F32 ? (size_t)count * sizeof(float) : 0;
  for (int64_t i = 0; dtype != STK_F32 && i < count; i++)
    size += dtype == STK_I64 ? stk_varint_size(integers[i]) : delimited_size(strings[i].size);
  size_t list = dtype == STK_STRING ? size : delimited_size(size);
  unsigned char *at = NULL;
  STK_TRY(stk_string_memory(call, (int64_t)delimited_size(list), &at));
  *out = (stk_bytes){at, delimited_size(list)};
  at = put_head(at, (int)kind, list);
  if (dtype != STK_STRING) at = put_head(at, 1, size);
  if (dtype == STK_F32 && size) memcpy(at, values, size);
  for (int64_t i = 0; dtype == STK_I64 && i < count; i++) at = stk_put_varint(at, integers[i]);
  for (int64_t i = 0; dtype == STK_STRING && i < count; at += strings[i++].size) {
    at = put_head(at, 1, strings[i].size);
    if (strings[i].size) memcpy(at, strings[i].data, strings[i].size);
  }
  return STK_OK;
}

static stk_status make_lists(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 1, STK_I64));
  stk_shape shape = stk_run_shape(run, 0);
  const int64_t *splits = stk_run_at(run, 1, 0);
  int64_t rows = stk_shape_elements(stk_run_shape(run, 1)) - 1;
  bool fits = shape.rank == 1 && rows >= 0 && !splits[0] && splits[rows] == shape.dims[0];
  for (int64_t row = 0; fits && row < rows; row++) fits = splits[row] <= splits[row + 1];
  if (!fits)
    return STK_INVALID("the row splits must rise from 0 to the length of %s", STK_TEXT(shape));
  void *boxes = NULL;
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_STRING, 1, &rows}, 1, &boxes));
  const char *values = stk_run_at(run, 0, 0);
  for (int64_t row = 0; row < rows; row++)
    STK_TRY(stk_box_make(run.call, shape.dtype,
                         values + (size_t)splits[row] * stk_dtype_size(shape.dtype),
                         splits[row + 1] - splits[row], (stk_bytes *)boxes + row));
  return STK_OK;
}

/* Operands: a vector, and the splits between its rows. */
STK_DEFINE_RUN_OP(make_lists, 2, 1, STK_EACH_ELEMENT);
