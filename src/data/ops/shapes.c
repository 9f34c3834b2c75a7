/* Constants, and ops on shapes. */
#include "data/ops/support.h"

static stk_status prepare_constant(stk_map_node *node) {
  return stk_settings_find(node->settings, "value") ? STK_OK : STK_INVALID("needs a value");
}

static stk_status run_constant(const stk_map_call *call) {
  *call->results = stk_column_slice(stk_settings_find(call->node->settings, "value"), 0, 1);
  return STK_OK;
}

/* Settings: value. */
const stk_map_op stk_constant_op = {"constant", 0, 1, prepare_constant, NULL, run_constant, 0};

static stk_status run_shape(const stk_map_call *call) {
  const stk_column *tensors = call->operands[0];
  bool wide = stk_settings_int(call->node->settings, "dtype", STK_I32) == STK_I64;
  stk_shape vector = {wide ? STK_I64 : STK_I32, 1, &(int64_t){tensors->rank}};
  for (int64_t i = 0; i < (tensors->extents ? call->count : 1); i++) {
    stk_shape shape = stk_column_shape(tensors, i);
    void *to = NULL;
    call->culprit->element = i;
    STK_TRY(stk_column_extend(call->results, vector, 1, &to));
    for (int axis = 0; axis < shape.rank; axis++) {
      if (!wide && shape.dims[axis] > INT32_MAX)
        return STK_INVALID("%s needs int64", STK_TEXT(shape));
      stk_put_index(vector.dtype, to, axis, shape.dims[axis]);
    }
  }
  if (!tensors->extents) stk_column_repeat(call->results, call->count);
  return STK_OK;
}

/* Settings: dtype, int32 or int64. */
const stk_map_op stk_shape_op = {"shape", 1, 1, NULL, NULL, run_shape, STK_MAP_REPEATS};

static stk_status reshape(stk_map_run run) {
  stk_shape from = stk_run_shape(run, 0);
  stk_sizes sizes;
  STK_TRY(stk_run_sizes(run, 1, &sizes));
  STK_TRY(stk_resolve_reshape(from, sizes.items, sizes.count));
  return stk_run_pass(run, stk_sizes_shape(from.dtype, &sizes));
}

/* Operands: the tensor, and its new shape. */
STK_DEFINE_RUN_OP(reshape, 2, 1, 1);

static stk_status check_shape(stk_map_run run) {
  stk_shape found = stk_run_shape(run, 0);
  stk_sizes dims;
  STK_TRY(stk_run_setting(run, "dims", &dims));
  bool fits = dims.count == found.rank;
  for (int axis = 0; fits && axis < found.rank; axis++)
    fits = dims.items[axis] < 0 || dims.items[axis] == found.dims[axis];
  if (fits) return stk_run_pass(run, found);
  stk_shape expected = {found.dtype, dims.count, dims.items};
  return STK_INVALID("expected %s, found %s", STK_TEXT(expected), STK_TEXT(found));
}

/* Passes its operand on. Settings: dims, with -1 for any size. */
STK_DEFINE_RUN_OP(check_shape, 1, 1, 1);

static stk_status range(stk_map_run run) {
  stk_sizes bounds;
  STK_TRY(stk_run_sizes(run, 0, &bounds));
  if (bounds.count != 3) return STK_INVALID("needs a start, a limit and a step");
  int64_t start = bounds.items[0], limit = bounds.items[1], step = bounds.items[2];
  if (!step || (step > 0 ? start > limit : start < limit))
    return STK_INVALID("steps of %" PRId64 " do not lead from %" PRId64 " to %" PRId64, step, start,
                       limit);
  __int128 steps = ((__int128)limit - start + step - (step > 0 ? 1 : -1)) / step;
  int64_t length = steps > INT64_MAX ? INT64_MAX : (int64_t)steps;
  stk_shape shape = {stk_run_shape(run, 0).dtype, 1, &length};
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &to));
  for (int64_t element = 0; element < run.count; element++)
    for (int64_t i = 0; i < length; i++)
      stk_put_index(shape.dtype, to, element * length + i, (int64_t)(start + (__int128)i * step));
  return STK_OK;
}

/* Operand: the integers start, limit and step. */
STK_DEFINE_RUN_OP(range, 1, 1, 0);
