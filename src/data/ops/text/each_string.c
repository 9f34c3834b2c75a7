#include "data/ops/text/each_string.h"

stk_status stk_each_string(stk_map_run run, stk_dtype dtype, stk_string_rule *rule) {
  STK_TRY(stk_run_expect(run, 0, STK_STRING));
  stk_shape shape = stk_run_shape(run, 0);
  shape.dtype = dtype;
  void *result = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &result));
  char *to = result;
  int64_t rows = stk_shape_elements(shape);
  size_t size = stk_dtype_size(dtype);
  for (int64_t element = 0; element < run.count; element++) {
    for (int64_t row = 0; row < rows; row++, to += size) {
      stk_status status = rule(run, element, row, to);
      if (!status) continue;
      *run.call->culprit = (stk_culprit){run.first + element, row, rows};
      return status;
    }
  }
  return STK_OK;
}

stk_status stk_string_copy(const stk_map_call *call, const void *data, size_t size,
                           stk_bytes *out) {
  unsigned char *to = NULL;
  STK_TRY(stk_string_memory(call, (int64_t)size, &to));
  if (size) memcpy(to, data, size);
  *out = (stk_bytes){to, size};
  return STK_OK;
}
