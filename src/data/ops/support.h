/* What ops share: taking columns in runs of like elements, and moving values by strides. */
#ifndef STK_DATA_OPS_SUPPORT_H
#define STK_DATA_OPS_SUPPORT_H

#include <inttypes.h>

#include "base/util.h"
#include "data/plan/map_fn.h"

#define STK_INVALID(...) stk_fail(STK_INVALID_ARGUMENT, __VA_ARGS__)
#define STK_TEXT(shape) stk_shape_format(shape).text

/* Consecutive elements of a call, in which each operand keeps its shape. */
typedef struct {
  const stk_map_call *call;
  int64_t first, count;
} stk_map_run;

enum { STK_NO_CONTROLS = INT32_MAX, STK_EACH_ELEMENT = -1 };

/* Calls `body` on each run. Operands from `controls` on keep their values within a run too. */
stk_status stk_map_each_run(const stk_map_call *call, int controls,
                            stk_status (*body)(stk_map_run run));

/* Defines the op `name`, whose work the function `name` does run by run. */
#define STK_DEFINE_OP(name, operands, results, controls, traits) \
  static stk_status run_##name(const stk_map_call *call) {       \
    return stk_map_each_run(call, controls, name);               \
  }                                                              \
  const stk_map_op stk_##name##_op = {                           \
      #name, operands, results, NULL, NULL, run_##name, STK_MAP_REPEATS | (traits)}
#define STK_DEFINE_RUN_OP(name, operands, results, controls) \
  STK_DEFINE_OP(name, operands, results, controls, 0)

static inline stk_shape stk_run_shape(stk_map_run run, int operand) {
  return stk_column_shape(run.call->operands[operand], run.first);
}

/* The values of the run's element number `index`. */
static inline const void *stk_run_at(stk_map_run run, int operand, int64_t index) {
  return stk_column_at(run.call->operands[operand], run.first + index);
}

static inline int64_t stk_run_int(stk_map_run run, const char *name, int64_t fallback) {
  return stk_settings_int(run.call->node->settings, name, fallback);
}

/* A setting that is one string; empty if there is none. */
stk_bytes stk_text_setting(const stk_settings *settings, const char *name);

/* Fails unless the operand has that type. */
stk_status stk_run_expect(stk_map_run run, int operand, stk_dtype dtype);

/* Indices are int32 or int64. */
stk_status stk_expect_indices(stk_shape shape);

static inline int64_t stk_get_index(stk_dtype dtype, const void *values, int64_t at) {
  return dtype == STK_I32 ? ((const int32_t *)values)[at] : ((const int64_t *)values)[at];
}

static inline void stk_put_index(stk_dtype dtype, void *values, int64_t at, int64_t index) {
  if (dtype == STK_I32)
    ((int32_t *)values)[at] = (int32_t)index;
  else
    ((int64_t *)values)[at] = index;
}

/* A few integers, such as a shape. There is room for two for each axis, and some more. */
enum { STK_MOST_SIZES = 2 * STK_ELEMENT_RANK + 2 };
typedef struct {
  int count;
  int64_t items[STK_MOST_SIZES];
} stk_sizes;

/* Those of a control operand, flat, or of a setting, which may be absent. */
stk_status stk_run_sizes(stk_map_run run, int operand, stk_sizes *out);
stk_status stk_run_setting(stk_map_run run, const char *name, stk_sizes *out);

/* Appends; the caller knows that there is room. */
static inline void stk_sizes_add(stk_sizes *sizes, const int64_t *items, int64_t count) {
  for (int64_t i = 0; i < count; i++) sizes->items[sizes->count++] = items[i];
}

static inline stk_shape stk_sizes_shape(stk_dtype dtype, const stk_sizes *sizes) {
  return (stk_shape){dtype, sizes->count, sizes->items};
}

/* Counts a negative axis from the end. */
stk_status stk_resolve_axis(int64_t axis, int rank, int *out);

/* Checks that `from` can take these dimensions, and works out one that is -1. */
stk_status stk_resolve_reshape(stk_shape from, int64_t *dims, int rank);

/* Makes the values of operand 0 those of result 0, in `shape`; if possible without a copy. */
stk_status stk_run_pass(stk_map_run run, stk_shape shape);

/* Stores `count` copies of a value of `size` bytes. */
void stk_fill_copies(void *to, const void *value, int64_t size, int64_t count);

/* Memory for the bytes of new strings, which lives as long as those do. */
stk_status stk_string_memory(const stk_map_call *call, int64_t size, unsigned char **out);

#endif
