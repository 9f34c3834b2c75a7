#include "data/ops/text/text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "data/ops/support.h"

stk_bytes stk_stripped(stk_bytes text) {
  while (text.size && stk_is_space(text.data[0])) text = (stk_bytes){text.data + 1, text.size - 1};
  while (text.size && stk_is_space(text.data[text.size - 1])) text.size--;
  return text;
}

static stk_status read_float(const char *digits, stk_dtype dtype, void *to, char **end) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* static, so it costs nothing */
  if (!plain) return stk_out_of_memory();
  if (dtype == STK_F32) *(float *)to = strtof_l(digits, end, plain);
  if (dtype == STK_F64) *(double *)to = strtod_l(digits, end, plain);
  freelocale(plain);
  return STK_OK;
}

/* Leaves `end` NULL if the number does not fit. */
static stk_status read_digits(const char *digits, stk_dtype dtype, void *to, char **end) {
  if (dtype == STK_F32 || dtype == STK_F64) return read_float(digits, dtype, to, end);
  errno = 0;
  if (dtype == STK_I32 || dtype == STK_I64) {
    int64_t value = strtoll(digits, end, 10);
    if (errno || (dtype == STK_I32 && value != (int32_t)value)) *end = NULL;
    stk_put_index(dtype, to, 0, value);
  } else if (dtype == STK_U32 || dtype == STK_U64) {
    uint64_t value = strtoull(digits, end, 10);
    if (errno || *digits == '-' || (dtype == STK_U32 && value > UINT32_MAX)) *end = NULL;
    stk_put_index(dtype == STK_U32 ? STK_I32 : STK_I64, to, 0, (int64_t)value);
  } else {
    return STK_INVALID("text gives floats and integers of 32 or 64 bits, not %s",
                       stk_dtype_name(dtype));
  }
  return STK_OK;
}

stk_status stk_read_number(stk_bytes text, stk_dtype dtype, void *to) {
  text = stk_stripped(text);
  char room[128];
  char *digits = text.size < sizeof room ? room : stk_malloc(text.size + 1);
  if (!digits) return stk_out_of_memory();
  if (text.size) memcpy(digits, text.data, text.size);
  digits[text.size] = 0;
  char *end = NULL;
  stk_status status = read_digits(digits, dtype, to, &end);
  if (!status && (!text.size || end != digits + text.size)) {
    for (size_t i = 0; i < text.size; i++)
      if (digits[i] < ' ' || digits[i] > '~') digits[i] = '?';
    status = STK_INVALID("\"%.127s\" is no %s", digits, stk_dtype_name(dtype));
  }
  if (digits != room) stk_free(digits);
  return status;
}
