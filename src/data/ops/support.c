#include "data/ops/support.h"

static bool are_alike(const stk_column *column, int64_t a, int64_t b, bool values_too) {
  stk_shape shape = stk_column_shape(column, a);
  if (column->extents && !stk_shape_same_dims(shape, stk_column_shape(column, b))) return false;
  return !values_too || memcmp(stk_column_at(column, a), stk_column_at(column, b),
                               (size_t)stk_column_step(column, a)) == 0;
}

static int64_t run_length(const stk_map_call *call, int controls, int64_t first) {
  if (controls == STK_EACH_ELEMENT) return 1;
  bool varies = false;
  for (int i = 0; i < call->node->operand_count; i++)
    varies |= call->operands[i]->extents || (i >= controls && call->operands[i]->stride);
  for (int64_t end = first + 1; varies && end < call->count; end++)
    for (int i = 0; i < call->node->operand_count; i++)
      if (!are_alike(call->operands[i], first, end, i >= controls)) return end - first;
  return call->count - first;
}

stk_status stk_map_each_run(const stk_map_call *call, int controls,
                            stk_status (*body)(stk_map_run run)) {
  for (stk_map_run run = {call, 0, 0}; run.first < call->count; run.first += run.count) {
    run.count = run_length(call, controls, run.first);
    *call->culprit = (stk_culprit){.element = run.first};
    STK_TRY(body(run));
  }
  return STK_OK;
}

stk_bytes stk_text_setting(const stk_settings *settings, const char *name) {
  int64_t count = 0;
  const stk_bytes *text = stk_setting_values(stk_settings_find(settings, name), STK_STRING, &count);
  return count == 1 ? *text : (stk_bytes){(const unsigned char *)"", 0};
}

stk_status stk_run_expect(stk_map_run run, int operand, stk_dtype dtype) {
  stk_shape shape = stk_run_shape(run, operand);
  if (shape.dtype == dtype) return STK_OK;
  return STK_INVALID("expected %s, found %s", stk_dtype_name(dtype), STK_TEXT(shape));
}

stk_status stk_expect_indices(stk_shape shape) {
  if (shape.dtype == STK_I32 || shape.dtype == STK_I64) return STK_OK;
  return STK_INVALID("expected int32 or int64, found %s", STK_TEXT(shape));
}

static stk_status read_sizes(stk_shape shape, const void *values, stk_sizes *out) {
  out->count = 0;
  STK_TRY(stk_expect_indices(shape));
  if (stk_shape_elements(shape) > STK_MOST_SIZES)
    return STK_INVALID("%s has more values than a tensor has axes", STK_TEXT(shape));
  out->count = (int)stk_shape_elements(shape);
  for (int i = 0; i < out->count; i++) out->items[i] = stk_get_index(shape.dtype, values, i);
  return STK_OK;
}

stk_status stk_run_sizes(stk_map_run run, int operand, stk_sizes *out) {
  return read_sizes(stk_run_shape(run, operand), stk_run_at(run, operand, 0), out);
}

stk_status stk_run_setting(stk_map_run run, const char *name, stk_sizes *out) {
  const stk_column *setting = stk_settings_find(run.call->node->settings, name);
  out->count = 0;
  return setting ? read_sizes(stk_column_shape(setting, 0), setting->data, out) : STK_OK;
}

stk_status stk_resolve_axis(int64_t axis, int rank, int *out) {
  if (axis < -rank || axis >= rank)
    return STK_INVALID("there is no axis %" PRId64 " among %d", axis, rank);
  *out = (int)(axis < 0 ? axis + rank : axis);
  return STK_OK;
}

stk_status stk_resolve_reshape(stk_shape from, int64_t *dims, int rank) {
  stk_shape shape = {from.dtype, rank, dims};
  int open_axis = -1;
  for (int axis = 0; axis < rank; axis++)
    if (dims[axis] == -1) open_axis = axis;
  if (open_axis >= 0) dims[open_axis] = 1;
  int64_t known = stk_shape_is_valid(shape) ? stk_shape_elements(shape) : -1;
  int64_t total = stk_shape_elements(from);
  bool fits = open_axis >= 0 && known > 0 ? total % known == 0 : total == known;
  if (open_axis >= 0) dims[open_axis] = fits ? total / stk_max(known, 1) : -1;
  return fits ? STK_OK : STK_INVALID("%s cannot become %s", STK_TEXT(from), STK_TEXT(shape));
}

stk_status stk_run_pass(stk_map_run run, stk_shape shape) {
  const stk_column *from = run.call->operands[0];
  if (run.count == run.call->count) {
    STK_TRY(stk_column_view(from, 0, shape, run.count, run.call->results));
    if (stk_column_is_repeated(from)) stk_column_repeat(run.call->results, run.count);
    return STK_OK;
  }
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, shape, run.count, &to));
  int64_t bytes = stk_shape_bytes(shape);
  for (int64_t i = 0; i < run.count; i++)
    memcpy((char *)to + i * bytes, stk_run_at(run, 0, i), (size_t)bytes);
  return STK_OK;
}

void stk_fill_copies(void *to, const void *value, int64_t size, int64_t count) {
  if (count < 1) return;
  memcpy(to, value, (size_t)size);
  for (int64_t done = size; done < size * count; done *= 2)
    memcpy((char *)to + done, to, (size_t)stk_min(done, size * count - done));
}

stk_status stk_string_memory(const stk_map_call *call, int64_t size, unsigned char **out) {
  stk_chunk *chunk = stk_chunk_new(size);
  if (!chunk) return stk_out_of_memory();
  stk_status status = stk_pins_add(call->pins, chunk);
  *out = (unsigned char *)chunk->data;
  stk_release(chunk);
  return status;
}
