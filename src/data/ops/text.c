#include "data/ops/text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "data/ops/support.h"

stk_bytes stk_stripped(stk_bytes text) {
  while (text.size && stk_is_space(text.data[0])) text = (stk_bytes){text.data + 1, text.size - 1};
  while (text.size && stk_is_space(text.data[text.size - 1])) text.size--;
  return text;
}

stk_status stk_read_number(stk_bytes text, stk_dtype dtype, void *to) {
  text = stk_stripped(text);
  char digits[128];
  int size = (int)stk_min((int64_t)text.size, sizeof digits - 1);
  if (size) memcpy(digits, text.data, (size_t)size);
  digits[size] = 0;
  char *end = NULL;
  if (dtype == STK_F32 || dtype == STK_F64) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* static, so it costs nothing */
    if (!plain) return stk_out_of_memory();
    if (dtype == STK_F32) *(float *)to = strtof_l(digits, &end, plain);
    if (dtype == STK_F64) *(double *)to = strtod_l(digits, &end, plain);
    freelocale(plain);
  } else if (dtype == STK_I32 || dtype == STK_I64) {
    errno = 0;
    int64_t value = strtoll(digits, &end, 10);
    if (errno || (dtype == STK_I32 && value != (int32_t)value)) end = NULL;
    stk_put_index(dtype, to, 0, value);
  } else {
    return STK_INVALID("text gives float32, float64, int32 or int64, not %s",
                       stk_dtype_name(dtype));
  }
  if (size && end && (size_t)(end - digits) == text.size) return STK_OK;
  for (int i = 0; i < size; i++)
    if (digits[i] < ' ' || digits[i] > '~') digits[i] = '?';
  return STK_INVALID("\"%s\" is no %s", digits, stk_dtype_name(dtype));
}
