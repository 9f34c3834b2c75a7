/* Constants, and ops that work on shapes and only move values. */
#include <inttypes.h>

#include "base/util.h"
#include "data/map_fn.h"

static stk_status add_copy(stk_column *result, stk_shape shape, const void *values) {
  void *to = NULL;
  STK_TRY(stk_column_extend(result, shape, 1, &to));
  memcpy(to, values, (size_t)stk_shape_bytes(shape));
  return STK_OK;
}

static stk_status prepare_constant(stk_map_node *node) {
  if (stk_settings_find(node->settings, "value")) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "needs a value");
}

static stk_status run_constant(const stk_map_call *call) {
  const stk_column *value = stk_settings_find(call->node->settings, "value");
  for (int64_t i = 0; i < call->count; i++) STK_TRY(stk_column_append(call->results, value, 0, 1));
  return STK_OK;
}

/* Settings: value. */
const stk_map_op stk_constant_op = {"constant", 0, 1, prepare_constant, NULL, run_constant};

static stk_status run_shape(const stk_map_call *call) {
  bool wide = stk_settings_int(call->node->settings, "dtype", STK_I32) == STK_I64;
  stk_shape vector = {wide ? STK_I64 : STK_I32, 1, &(int64_t){call->operands[0]->rank}};
  for (int64_t i = 0; i < call->count; i++) {
    stk_shape shape = stk_column_shape(call->operands[0], i);
    int32_t narrow[STK_ELEMENT_RANK] = {0};
    call->culprit->element = i;
    for (int axis = 0; axis < shape.rank && !wide; axis++) {
      if (shape.dims[axis] > INT32_MAX)
        return stk_fail(STK_INVALID_ARGUMENT, "%s needs int64", stk_shape_format(shape).text);
      narrow[axis] = (int32_t)shape.dims[axis];
    }
    STK_TRY(add_copy(call->results, vector, wide ? (const void *)shape.dims : narrow));
  }
  return STK_OK;
}

/* Settings: dtype, int32 or int64. */
const stk_map_op stk_shape_op = {"shape", 1, 1, NULL, NULL, run_shape};

static stk_status run_take_row(const stk_map_call *call) {
  int64_t index = stk_settings_int(call->node->settings, "index", 0);
  for (int64_t i = 0; i < call->count; i++) {
    stk_shape whole = stk_column_shape(call->operands[0], i);
    call->culprit->element = i;
    if (!whole.rank || index >= whole.dims[0] || index < -whole.dims[0])
      return stk_fail(STK_INVALID_ARGUMENT, "index %" PRId64 " is outside %s", index,
                      stk_shape_format(whole).text);
    stk_shape row = {whole.dtype, whole.rank - 1, whole.dims + 1};
    int64_t offset = (index < 0 ? index + whole.dims[0] : index) * stk_shape_bytes(row);
    STK_TRY(add_copy(call->results, row, (char *)stk_column_at(call->operands[0], i) + offset));
  }
  return STK_OK;
}

/* x[index]. Settings: index. */
const stk_map_op stk_take_row_op = {"take_row", 1, 1, NULL, NULL, run_take_row};

static stk_status run_stack(const stk_map_call *call) {
  int64_t dims[STK_ELEMENT_RANK + 1] = {call->node->operand_count};
  for (int64_t i = 0; i < call->count; i++) {
    stk_shape row = stk_column_shape(call->operands[0], i);
    int64_t bytes = stk_shape_bytes(row);
    memcpy(dims + 1, row.dims, (size_t)row.rank * sizeof *dims);
    call->culprit->element = i;
    void *to = NULL;
    STK_TRY(stk_column_extend(call->results, (stk_shape){row.dtype, row.rank + 1, dims}, 1, &to));
    for (int j = 0; j < dims[0]; j++) {
      stk_shape shape = stk_column_shape(call->operands[j], i);
      if (!stk_shape_equal(shape, row))
        return stk_fail(STK_INVALID_ARGUMENT, "%s differs from %s", stk_shape_format(shape).text,
                        stk_shape_format(row).text);
      memcpy((char *)to + j * bytes, stk_column_at(call->operands[j], i), (size_t)bytes);
    }
  }
  return STK_OK;
}

/* Along a new first axis. */
const stk_map_op stk_stack_op = {"stack", STK_ANY_COUNT, 1, NULL, NULL, run_stack};

/* The shape that an element is to take, with any -1 worked out. */
static stk_status target_shape(const stk_map_call *call, int64_t element, int64_t *dims,
                               stk_shape *out) {
  stk_shape from = stk_column_shape(call->operands[0], element);
  stk_shape list = stk_column_shape(call->operands[1], element);
  call->culprit->element = element;
  if ((list.dtype != STK_I32 && list.dtype != STK_I64) || list.rank != 1 ||
      list.dims[0] > STK_ELEMENT_RANK)
    return stk_fail(STK_INVALID_ARGUMENT, "%s is not a shape", stk_shape_format(list).text);
  *out = (stk_shape){from.dtype, (int)list.dims[0], dims};
  const void *values = stk_column_at(call->operands[1], element);
  int open_axis = -1;
  for (int axis = 0; axis < out->rank; axis++) {
    dims[axis] =
        list.dtype == STK_I32 ? ((const int32_t *)values)[axis] : ((const int64_t *)values)[axis];
    if (dims[axis] == -1) open_axis = axis;
  }
  if (open_axis >= 0) dims[open_axis] = 1;
  int64_t known = stk_shape_is_valid(*out) ? stk_shape_elements(*out) : -1;
  int64_t total = stk_shape_elements(from);
  bool fits = open_axis >= 0 && known > 0 ? total % known == 0 : total == known;
  if (open_axis >= 0) dims[open_axis] = fits ? total / stk_max(known, 1) : -1;
  if (fits) return STK_OK;
  return stk_fail(STK_INVALID_ARGUMENT, "%s cannot become %s", stk_shape_format(from).text,
                  stk_shape_format(*out).text);
}

static bool is_same_throughout(const stk_column *column) {
  return stk_column_run(column, 0) == column->count &&
         memcmp(stk_column_at(column, 0),
                (char *)stk_column_at(column, 0) + stk_column_bytes(column, 0, 1),
                (size_t)stk_column_bytes(column, 0, column->count - 1)) == 0;
}

static stk_status run_reshape(const stk_map_call *call) {
  const stk_column *values = call->operands[0];
  int64_t dims[STK_ELEMENT_RANK];
  stk_shape shape = {0};
  if (stk_column_run(values, 0) == call->count && is_same_throughout(call->operands[1])) {
    STK_TRY(target_shape(call, 0, dims, &shape));
    return stk_column_view(values, 0, shape, call->count, call->results);
  }
  for (int64_t i = 0; i < call->count; i++) {
    STK_TRY(target_shape(call, i, dims, &shape));
    STK_TRY(add_copy(call->results, shape, stk_column_at(values, i)));
  }
  return STK_OK;
}

/* Operands: the tensor, and its new shape. */
const stk_map_op stk_reshape_op = {"reshape", 2, 1, NULL, NULL, run_reshape};
