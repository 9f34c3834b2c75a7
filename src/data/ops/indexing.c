/* Ops that take or give positions. */
#include "data/ops/support.h"

/* The row-major position that the index at `at` names among `rank` axes. */
static stk_status locate(stk_dtype dtype, const void *indices, int64_t at, const int64_t *dims,
                         int64_t rank, int64_t *out) {
  *out = 0;
  for (int64_t axis = 0; axis < rank; axis++) {
    int64_t index = stk_get_index(dtype, indices, at * rank + axis);
    if (index < 0 || index >= dims[axis])
      return STK_INVALID("index %" PRId64 " is not in [0, %" PRId64 ")", index, dims[axis]);
    *out = *out * dims[axis] + index;
  }
  return STK_OK;
}

static inline void move(char *to, const char *from, int64_t size) {
  if (size == 4)
    memcpy(to, from, 4);
  else if (size == 8)
    memcpy(to, from, 8);
  else
    memcpy(to, from, (size_t)size);
}

static stk_status gather(stk_map_run run) {
  stk_shape table = stk_run_shape(run, 0), indices = stk_run_shape(run, 1);
  STK_TRY(stk_expect_indices(indices));
  int axis = 0;
  STK_TRY(stk_resolve_axis(stk_run_int(run, "axis", 0), table.rank, &axis));
  int64_t shared = stk_run_int(run, "batch_dims", 0), depth = 1;
  if (stk_run_int(run, "vectors", 0)) depth = indices.rank ? indices.dims[--indices.rank] : -1;
  if (depth < 0 || depth > table.rank - axis || shared < 0 ||
      shared > stk_min(axis, indices.rank) ||
      memcmp(table.dims, indices.dims, (size_t)shared * sizeof *table.dims) != 0)
    return STK_INVALID("%s cannot index %s", STK_TEXT(stk_run_shape(run, 1)), STK_TEXT(table));
  stk_shape row = {table.dtype, table.rank - axis - (int)depth, table.dims + axis + depth};
  stk_sizes dims = {0};
  stk_sizes_add(&dims, table.dims, axis);
  stk_sizes_add(&dims, indices.dims + shared, indices.rank - shared);
  stk_sizes_add(&dims, row.dims, row.rank);
  void *result = NULL;
  STK_TRY(stk_column_extend(run.call->results, stk_sizes_shape(table.dtype, &dims), run.count,
                            &result));
  char *to = result;
  int64_t size = stk_shape_bytes(row), rows = stk_product(table.dims + axis, (int)depth);
  int64_t picks = stk_product(indices.dims + shared, indices.rank - (int)shared);
  int64_t tables = stk_product(table.dims, axis);
  int64_t tables_a_batch = stk_product(table.dims + shared, axis - (int)shared);
  /* An empty result may have axes of any length. Its indices are still checked, but only once. */
  if (!stk_product(dims.items, dims.count)) {
    tables = picks && depth && tables ? tables / tables_a_batch : 0;
    tables_a_batch = 1;
  }
  for (int64_t element = 0; element < run.count; element++) {
    run.call->culprit->element = run.first + element;
    const char *from = stk_run_at(run, 0, element);
    const void *wanted = stk_run_at(run, 1, element);
    for (int64_t t = 0; t < tables; t++, from += rows * size) {
      for (int64_t i = 0, base = t / tables_a_batch * picks, at = 0; i < picks; i++, to += size) {
        STK_TRY(locate(indices.dtype, wanted, base + i, table.dims + axis, depth, &at));
        move(to, from + at * size, size);
      }
    }
  }
  return STK_OK;
}

/* Operands: the table, and indices. Settings: axis, batch_dims, and vectors if the indices' last
 * axis runs over several axes of the table. */
STK_DEFINE_RUN_OP(gather, 2, 1, STK_NO_CONTROLS);

static stk_status scatter(stk_map_run run) {
  stk_shape table = stk_run_shape(run, 0), indices = stk_run_shape(run, 1);
  stk_shape updates = stk_run_shape(run, 2);
  STK_TRY(stk_expect_indices(indices));
  STK_TRY(stk_run_expect(run, 2, table.dtype));
  int64_t depth = indices.rank ? indices.dims[indices.rank - 1] : -1;
  if (depth < 0 || depth > table.rank)
    return STK_INVALID("%s cannot index %s", STK_TEXT(indices), STK_TEXT(table));
  stk_sizes dims = {0};
  stk_sizes_add(&dims, indices.dims, indices.rank - 1);
  stk_sizes_add(&dims, table.dims + depth, table.rank - depth);
  if (!stk_shape_same_dims(updates, stk_sizes_shape(table.dtype, &dims)))
    return STK_INVALID("expected values of %s, found %s",
                       STK_TEXT(stk_sizes_shape(table.dtype, &dims)), STK_TEXT(updates));
  STK_TRY(stk_column_append(run.call->results, run.call->operands[0], run.first, 1));
  char *to = stk_column_at(run.call->results, run.first);
  const char *from = stk_run_at(run, 2, 0);
  int64_t size =
      stk_shape_bytes((stk_shape){table.dtype, table.rank - (int)depth, table.dims + depth});
  int64_t count = depth || size ? stk_product(indices.dims, indices.rank - 1) : 0;
  for (int64_t i = 0, at = 0; i < count; i++) {
    STK_TRY(locate(indices.dtype, stk_run_at(run, 1, 0), i, table.dims, depth, &at));
    move(to + at * size, from + i * size, size);
  }
  return STK_OK;
}

/* Replaces parts of a tensor. Operands: that, vectors of indices, and the new parts. */
STK_DEFINE_RUN_OP(scatter, 3, 1, STK_EACH_ELEMENT);

static stk_status nonzero(stk_map_run run) {
  STK_TRY(stk_run_expect(run, 0, STK_BOOL));
  stk_shape shape = stk_run_shape(run, 0);
  const unsigned char *flags = stk_run_at(run, 0, 0);
  int64_t count = stk_shape_elements(shape), dims[] = {0, shape.rank};
  for (int64_t i = 0; i < count; i++) dims[0] += flags[i] != 0;
  void *result = NULL;
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_I64, 2, dims}, 1, &result));
  int64_t *to = result;
  for (int64_t i = 0; i < count; i++) {
    if (!flags[i]) continue;
    for (int64_t axis = shape.rank - 1, rest = i; axis >= 0; rest /= shape.dims[axis--])
      to[axis] = rest % shape.dims[axis];
    to += shape.rank;
  }
  return STK_OK;
}

/* The index of each true value. */
STK_DEFINE_RUN_OP(nonzero, 1, 1, STK_EACH_ELEMENT);
