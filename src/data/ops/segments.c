/* Ops that bring together the values that have one key. */
#include <math.h>
#include <stdlib.h>

#include "data/ops/support.h"

typedef enum { SUM, PRODUCT, MINIMUM, MAXIMUM } combiner;

/* A NaN wins a comparison. Integers are added and multiplied as `wrapping`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type */
#define DEFINE_COMBINE(name, type, wrapping, lowest, highest)                       \
  static void name(combiner how, const void *from, int64_t count, void *into) {     \
    const type *x = from, identities[] = {0, 1, highest, lowest};                   \
    type *y = into;                                                                 \
    for (int64_t i = 0; i < count; i++) {                                           \
      if (!x)                                                                       \
        y[i] = identities[how];                                                     \
      else if (how == SUM)                                                          \
        y[i] = (type)((wrapping)y[i] + (wrapping)x[i]);                             \
      else if (how == PRODUCT)                                                      \
        y[i] = (type)((wrapping)y[i] * (wrapping)x[i]);                             \
      else if (isnan((double)x[i]) || (how == MINIMUM ? x[i] < y[i] : x[i] > y[i])) \
        y[i] = x[i];                                                                \
    }                                                                               \
  }
DEFINE_COMBINE(combine_f32, float, float, -INFINITY, INFINITY)
DEFINE_COMBINE(combine_f64, double, double, -INFINITY, INFINITY)
DEFINE_COMBINE(combine_i64, int64_t, uint64_t, INT64_MIN, INT64_MAX)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Without `from`, writes the combiner's identity. */
static void combine(stk_dtype dtype, combiner how, const void *from, int64_t count, void *into) {
  (dtype == STK_F32   ? combine_f32
   : dtype == STK_F64 ? combine_f64
                      : combine_i64)(how, from, count, into);
}

static stk_status segment_sum(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0), keys = stk_run_shape(run, 1);
  stk_sizes dims;
  int64_t kind = stk_run_int(run, "combiner", SUM);
  if (kind < SUM || kind > MAXIMUM) return STK_INVALID("there is no combiner %" PRId64, kind);
  combiner how = (combiner)kind;
  STK_TRY(stk_expect_indices(keys));
  STK_TRY(stk_run_sizes(run, 2, &dims));
  if (shape.dtype != STK_F32 && shape.dtype != STK_F64) STK_TRY(stk_run_expect(run, 0, STK_I64));
  if (dims.count != 1 || keys.rank > shape.rank ||
      !stk_shape_same_dims(keys, (stk_shape){keys.dtype, keys.rank, shape.dims}))
    return STK_INVALID("the ids %s do not fit %s", STK_TEXT(keys), STK_TEXT(shape));
  stk_shape row = {shape.dtype, shape.rank - keys.rank, shape.dims + keys.rank};
  stk_sizes_add(&dims, row.dims, row.rank);
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, stk_sizes_shape(shape.dtype, &dims), 1, &to));
  int64_t bytes = stk_shape_bytes(row), values = stk_shape_elements(row);
  combine(shape.dtype, how, NULL, dims.items[0] * values, to);
  const char *from = stk_run_at(run, 0, 0);
  const void *ids = stk_run_at(run, 1, 0);
  for (int64_t i = 0, count = stk_shape_elements(keys); i < count; i++) {
    int64_t id = stk_get_index(keys.dtype, ids, i);
    if (id >= dims.items[0])
      return STK_INVALID("%" PRId64 " is not one of %" PRId64 " segments", id, dims.items[0]);
    if (id >= 0) combine(shape.dtype, how, from + i * bytes, values, (char *)to + id * bytes);
  }
  return STK_OK;
}

/* Operands: float32, float64 or int64 rows, the segment of each, and the number of segments. A row
 * whose segment is negative is left out. The setting `combiner` asks for other than sums. */
STK_DEFINE_RUN_OP(segment_sum, 3, 1, STK_EACH_ELEMENT);

typedef struct {
  stk_bytes key;
  int64_t place;
} entry;

static int order_keys(const entry *a, const entry *b) {
  if (a->key.size != b->key.size) return a->key.size < b->key.size ? -1 : 1;
  return a->key.size ? memcmp(a->key.data, b->key.data, a->key.size) : 0;
}

static int order(const void *left, const void *right) {
  const entry *a = left, *b = right;
  int sign = order_keys(a, b);
  return sign ? sign : (a->place > b->place) - (a->place < b->place);
}

static stk_status first_places(stk_map_run run) {
  stk_shape shape = stk_run_shape(run, 0);
  if (shape.rank != 1) return STK_INVALID("expected a vector, found %s", STK_TEXT(shape));
  void *to = NULL;
  STK_TRY(stk_column_extend(run.call->results, (stk_shape){STK_I64, 1, shape.dims}, 1, &to));
  size_t count = (size_t)shape.dims[0], size = stk_dtype_size(shape.dtype);
  entry *entries = stk_calloc(count + 1, sizeof *entries);
  if (!entries) return stk_out_of_memory();
  const void *values = stk_run_at(run, 0, 0);
  for (size_t i = 0; i < count; i++) {
    stk_bytes bits = {(const unsigned char *)values + i * size, size};
    entries[i] =
        (entry){shape.dtype == STK_STRING ? ((const stk_bytes *)values)[i] : bits, (int64_t)i};
  }
  qsort(entries, count, sizeof *entries, order);
  for (size_t i = 0, first = 0; i < count; i++) {
    if (order_keys(&entries[first], &entries[i])) first = i;
    ((int64_t *)to)[entries[i].place] = entries[first].place;
  }
  stk_free(entries);
  return STK_OK;
}

/* For each value of a vector, where the same bytes first occur. */
STK_DEFINE_RUN_OP(first_places, 1, 1, STK_EACH_ELEMENT);
