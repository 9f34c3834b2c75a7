/* Ops that put strings together. */
#include <math.h>
#include <stdio.h>

#include "data/ops/text/each_string.h"

enum { MOST_DIGITS = 300, ROOM = 2 * MOST_DIGITS + 32 };

/* The host's locale may have another decimal point, of any length. */
static size_t with_full_stop(char *text, size_t size) {
  size_t start = strspn(text, "-0123456789"), end = start + strcspn(text + start, "0123456789e");
  if (start == end) return size;
  text[start] = '.';
  memmove(text + start + 1, text + end, size - end);
  return size - (end - start - 1);
}

static size_t print_float(char *text, double value, int64_t style, int digits) {
  if (isnan(value)) return (size_t)snprintf(text, ROOM, "nan");
  int size = style == 'e'   ? snprintf(text, ROOM, "%.*e", digits, value)
             : style == 'g' ? snprintf(text, ROOM, "%.*g", digits, value)
                            : snprintf(text, ROOM, "%.*f", digits, value);
  return isfinite(value) ? with_full_stop(text, (size_t)size) : (size_t)size;
}

static stk_status widen(stk_map_run run, stk_bytes text, bool zeros, stk_bytes *out) {
  int64_t width = stk_clamp(stk_run_int(run, "width", 0), (int64_t)text.size, INT32_MAX);
  size_t gap = (size_t)width - text.size, sign = zeros && text.data[0] == '-';
  unsigned char *to = NULL;
  STK_TRY(stk_string_memory(run.call, width, &to));
  to[0] = '-';
  memset(to + sign, zeros ? '0' : ' ', gap);
  memcpy(to + sign + gap, text.data + sign, text.size - sign);
  *out = (stk_bytes){to, (size_t)width};
  return STK_OK;
}

static stk_status format_numbers(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  stk_dtype dtype = shape.dtype;
  if (dtype != STK_F64 && dtype != STK_U64) STK_TRY(stk_run_expect(run, 0, STK_I64));
  int64_t style = stk_run_int(run, "style", 'f'), digits = stk_run_int(run, "precision", 6);
  if (digits < 0 || digits > MOST_DIGITS)
    return STK_INVALID("precision runs up to %d", MOST_DIGITS);
  bool zeros = stk_run_int(run, "zeros", 0);
  shape.dtype = STK_STRING;
  void *result = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &result));
  stk_bytes *to = result;
  for (int64_t element = 0, rows = stk_shape_elements(shape); element < run.count; element++) {
    const void *values = stk_run_at(run, 0, element);
    for (int64_t i = 0; i < rows; i++) {
      char text[ROOM];
      double real = dtype == STK_F64 ? ((const double *)values)[i] : 0;
      size_t size = dtype == STK_F64 ? print_float(text, real, style, (int)digits)
                    : dtype == STK_U64
                        ? (size_t)snprintf(text, ROOM, "%" PRIu64, ((const uint64_t *)values)[i])
                        : (size_t)snprintf(text, ROOM, "%" PRId64, ((const int64_t *)values)[i]);
      STK_TRY(widen(run, (stk_bytes){(unsigned char *)text, size}, zeros && isfinite(real), to++));
    }
  }
  return STK_OK;
}

/* Of int64, uint64 or float64, as printf does. Settings: style, its letter for floats; precision;
 * width; and zeros, to fill that with. */
STK_DEFINE_RUN_OP(format_numbers, 1, 1, STK_NO_CONTROLS);

static stk_status join(const stk_map_call *call, const stk_bytes *parts, int64_t count,
                       stk_bytes *out) {
  stk_bytes separator = stk_text_setting(call->node->settings, "separator");
  size_t size = 0;
  for (int64_t i = 0; i < count; i++) size += parts[i].size + (i ? separator.size : 0);
  unsigned char *at = NULL;
  STK_TRY(stk_string_memory(call, (int64_t)size, &at));
  *out = (stk_bytes){at, size};
  for (int64_t i = 0; i < 2 * count - 1; i++) {
    stk_bytes part = i % 2 ? separator : parts[i / 2];
    if (part.size) memcpy(at, part.data, part.size);
    at += part.size;
  }
  return STK_OK;
}

static stk_status join_rows(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  STK_TRY(stk_run_expect(run, 1, STK_I64));
  int64_t total = stk_shape_elements(stk_run_shape(run, 0));
  int64_t rows = stk_shape_elements(stk_run_shape(run, 1)) - 1;
  const stk_bytes *parts = stk_run_at(run, 0, 0);
  const int64_t *splits = stk_run_at(run, 1, 0);
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_STRING, 1, &rows}, 1, &to));
  for (int64_t row = 0; row < rows; row++) {
    if (splits[row] < 0 || splits[row] > splits[row + 1] || splits[row + 1] > total)
      return STK_INVALID("the row splits must rise from 0 to the number of strings");
    STK_TRY(
        join(run.call, parts + splits[row], splits[row + 1] - splits[row], (stk_bytes *)to + row));
  }
  return STK_OK;
}

/* Operands: strings, and the splits between their rows. Settings: separator. */
STK_DEFINE_RUN_OP(join_rows, 2, 1, STK_EACH_ELEMENT);
