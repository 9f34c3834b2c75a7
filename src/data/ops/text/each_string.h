/* For ops that make one value of each string. */
#ifndef STK_DATA_OPS_TEXT_EACH_STRING_H
#define STK_DATA_OPS_TEXT_EACH_STRING_H

#include "data/ops/support.h"

/* Computes one value of the result from string number `row` of element `element` of the run. */
typedef stk_status stk_string_rule(stk_map_run run, int64_t element, int64_t row, void *to);

/* An operand that is one string has it in every row. */
static inline stk_bytes stk_string_at(stk_map_run run, int operand, int64_t element, int64_t row) {
  const stk_bytes *strings = stk_run_at(run, operand, element);
  return strings[stk_run_shape(run, operand).rank ? row : 0];
}

/* Gives result 0 the shape of operand 0, which must be strings. */
stk_status stk_each_string(stk_map_run run, stk_dtype dtype, stk_string_rule *rule);

/* A new string for a result. */
stk_status stk_string_copy(const stk_map_call *call, const void *data, size_t size, stk_bytes *out);

#endif
