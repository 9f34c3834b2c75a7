/* Reads each string's bytes as a vector of numbers.
 * Settings: dtype, little_endian, and fixed_length to cut or pad the strings to. */
#include <inttypes.h>

#include "base/util.h"
#include "data/plan/map_fn.h"

static stk_status prepare(stk_map_node *node) {
  int64_t dtype = stk_settings_int(node->settings, "dtype", -1);
  if (dtype < 0 || dtype > STK_C128) return stk_fail(STK_INVALID_ARGUMENT, "needs a numeric type");
  int64_t length = stk_settings_int(node->settings, "fixed_length", 0);
  if (length < 0 || length % (int64_t)stk_dtype_size((stk_dtype)dtype))
    return stk_fail(STK_INVALID_ARGUMENT, "fixed_length %" PRId64 " is no whole number of %s",
                    length, stk_dtype_name((stk_dtype)dtype));
  return STK_OK;
}

static void swap_bytes(unsigned char *data, int64_t size, int64_t unit) {
  for (int64_t at = 0; at < size; at += unit) {
    for (int64_t low = at, high = at + unit - 1; low < high; low++, high--) {
      unsigned char byte = data[low];
      data[low] = data[high];
      data[high] = byte;
    }
  }
}

static stk_status decode_element(const stk_map_call *call, int64_t element, stk_dtype dtype,
                                 int64_t fixed_length) {
  stk_shape outer = stk_column_shape(call->operands[0], element);
  const stk_bytes *strings = stk_column_at(call->operands[0], element);
  int64_t rows = stk_shape_elements(outer);
  int64_t length = fixed_length || !rows ? fixed_length : (int64_t)strings[0].size;
  int64_t unit = (int64_t)stk_dtype_size(dtype);
  *call->culprit = (stk_culprit){element, 0, rows};
  if (length % unit)
    return stk_fail(STK_INVALID_ARGUMENT, "%" PRId64 " bytes are no whole number of %s", length,
                    stk_dtype_name(dtype));
  int64_t dims[STK_ELEMENT_RANK + 1];
  for (int axis = 0; axis < outer.rank; axis++) dims[axis] = outer.dims[axis];
  dims[outer.rank] = length / unit;
  void *values = NULL;
  STK_TRY(stk_column_extend(call->results, (stk_shape){dtype, outer.rank + 1, dims}, 1, &values));
  char *to = values;
  for (int64_t row = 0; row < rows; row++, to += length) {
    int64_t size = (int64_t)strings[row].size;
    if (size != length && !fixed_length) {
      call->culprit->row = row;
      return stk_fail(STK_INVALID_ARGUMENT,
                      "a string has %" PRId64 " bytes, and the first of its batch %" PRId64
                      "; they must be equal unless fixed_length is given",
                      size, length);
    }
    if (size) memcpy(to, strings[row].data, (size_t)stk_min(size, length));
    if (size < length) memset(to + size, 0, (size_t)(length - size));
  }
  return STK_OK;
}

static stk_status run(const stk_map_call *call) {
  if (call->operands[0]->dtype != STK_STRING)
    return stk_fail(STK_INVALID_ARGUMENT, "takes strings");
  const stk_settings *settings = call->node->settings;
  stk_dtype dtype = (stk_dtype)stk_settings_int(settings, "dtype", STK_U8);
  int64_t fixed_length = stk_settings_int(settings, "fixed_length", 0);
  for (int64_t i = 0; i < call->count; i++) STK_TRY(decode_element(call, i, dtype, fixed_length));
  unsigned char *data = stk_column_at(call->results, 0);
  int64_t size = stk_column_bytes(call->results, 0, call->count);
  int64_t parts = stk_dtype_kind_of(dtype) == STK_KIND_COMPLEX ? 2 : 1;
  if (!stk_settings_int(settings, "little_endian", 1))
    swap_bytes(data, size, (int64_t)stk_dtype_size(dtype) / parts);
  if (dtype == STK_BOOL)
    for (int64_t i = 0; i < size; i++) data[i] = data[i] != 0;
  return STK_OK;
}

const stk_map_op stk_decode_raw_op = {"decode_raw", 1, 1, prepare, NULL, run, 0};
